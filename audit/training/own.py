"""A user's own code: loading it by path, and finding out which files it is made of. Free of torch."""

import ast
import hashlib
import importlib.util
import random
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from audit.errors import InputError, suggestion
from audit.protocol.models import loss_settings
from audit.protocol.own import replaced, split_settings
from audit.protocol.resolved import Candidate
from audit.training.streams import seed_host, stream_seed


@dataclass(frozen=True)
class OwnFiles:
    """Where a candidate's files are on this machine."""

    code: dict[str, Path] = field(default_factory=dict)
    """The file of its `model` and that of its `loss`, where these are the user's."""
    given: dict[str, Path] = field(default_factory=dict)
    """What its settings name, by digest."""
    stamps: dict[Path, str] = field(default_factory=dict)
    """The `stamp` of each of these and of all they import, from when the run began."""


def call_model(candidate: Candidate, files: OwnFiles, num_classes: int, seed: int) -> Any:
    """What the user's function returns."""
    function = load(files, "model", candidate.model)
    seed_libraries(seed)
    settings = replaced(split_settings(candidate.settings)[1], lambda text: str(files.given.get(text, text)))
    return function(num_classes=num_classes, **settings)


def seed_libraries(seed: int) -> None:
    seed_host(stream_seed(seed, "construction"))


def load(files: OwnFiles, role: str, reference: str) -> Callable[..., Any]:
    for path, before in files.stamps.items():
        # Code is read once. Weights are read by every trial.
        if (path not in _verified or path in files.given.values()) and stamp(path) != before:
            raise InputError(
                f"{path}: changed while the audit was running. Restore it, and repeat the command."
            )
        _verified.add(path)
    module, name = _module(files.code[role]), reference.rpartition(":")[2]
    if not callable(function := getattr(module, name, None)):
        own = [
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
        ]
        raise InputError(f"{files.code[role].name} has no function '{name}'. {suggestion(name, own)}")
    return function


_verified: set[Path] = set()


@cache
def _module(path: Path) -> Any:
    loss_settings()  # so that `candidates` is ours, whatever lies beside the file
    # Python would take a file that was edited within the second for its cached bytecode.
    sys.dont_write_bytecode = True
    sys.argv[:] = [str(path)]
    sys.path.insert(0, str(path.parent))
    name = path.stem
    while (module := sys.modules.get(name)) and getattr(module, "__file__", None) != str(path):
        name += "_"
    if module is None:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return module


@contextmanager
def as_a_guest(files: OwnFiles) -> Iterator[None]:
    """Encloses building a model in the user's process, which keeps its arguments, modules and random state.

    The code is read afresh: the process may hold an earlier version, or another folder's file of that name.
    """
    homes = [path.parent for path in files.code.values()]
    names = {
        path.relative_to(home).parts[0].removesuffix(".py")
        for path in files.stamps
        for home in homes
        if path.is_relative_to(home)
    }
    clashing = [
        name
        for name, path in (local_modules() if homes else {}).items()
        if path in files.stamps or name.partition(".")[0] in names
    ]
    # With the packages above them, which may have no file.
    packages = {package for name in clashing for package in accumulate(name.split("."), "{}.{}".format)}
    hidden = {name: sys.modules.pop(name) for name in packages if name in sys.modules}
    _module.cache_clear()
    arguments, search, bytecode = sys.argv[:], sys.path[:], sys.dont_write_bytecode
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        sys.modules.update(hidden)
        sys.argv[:], sys.dont_write_bytecode = arguments, bytecode
        sys.path[:] = dict.fromkeys([*search, *sys.path])  # a model may import more as it predicts
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def stamp(path: Path) -> str:
    """Of code, a digest that survives a checkout with CRLF line ends. Of weights, something cheaper."""
    if not path.exists():
        return "missing"
    if path.suffix.lower() == ".py":
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    return f"{path.stat().st_size} {path.stat().st_mtime_ns}"


def local_modules() -> dict[str, Path]:
    """The Python files that this process has imported from anywhere but an installed library."""
    files = {
        name: vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if hasattr(module, "__dict__")
    }
    return {
        name: Path(file)
        for name, file in files.items()
        # torch writes `_remote_module_*` into a temporary folder.
        if isinstance(file, str) and is_local(file) and not name.startswith(("_remote_module", "__m"))
    }


def imported_files(homes: Iterable[Path]) -> dict[str, Path]:
    """`local_modules`, and the files that their code names but has not imported yet, as in a function."""
    found, roots = (
        local_modules(),
        [*homes, *(Path(entry) for entry in sys.path if Path(entry).is_absolute())],
    )
    waiting = list(found.items())
    while waiting:
        module, path = waiting.pop()
        for name in _named_imports(module if path.stem == "__init__" else module.rpartition(".")[0], path):
            places = (
                root / f"{name.replace('.', '/')}{end}" for root in roots for end in ("/__init__.py", ".py")
            )
            file = None if name in sys.modules or name in found else next(filter(Path.is_file, places), None)
            if file and is_local(str(file)):
                found[name] = file
                waiting.append((name, file))
    return found


def _named_imports(package: str, path: Path) -> Iterator[str]:
    """Each with the packages above it."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError, OSError):
        return
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        above: list[str] = []
        if isinstance(node, ast.ImportFrom):
            inside = package.split(".")[: len(package.split(".")) + 1 - node.level] if node.level else []
            above = [part for part in (*inside, node.module) if part]
        for alias in node.names:
            yield from accumulate(".".join([*above, alias.name]).split("."), "{}.{}".format)


def require_known_code(files: OwnFiles) -> None:
    """After a fit: a file imported by a computed name would be missing from the trial's digest."""
    homes = [path.parent for path in files.code.values()]
    for path in local_modules().values() if homes else ():
        if path not in _verified and any(map(path.is_relative_to, homes)):
            raise InputError(f"{path.name} was imported by a computed name. Use an `import` statement.")


def is_local(file: str) -> bool:
    path = Path(file)
    return path.suffix.lower() == ".py" and path.is_absolute() and not any(map(_is_library, path.parents))


@cache
def _is_library(folder: Path) -> bool:
    ours = Path(__file__).parents[2]
    known = (
        ours / "audit",
        ours / "candidates",
        Path(sysconfig.get_path("stdlib")),
        Path(random.__file__).parent,
    )
    if folder in known or folder.name in ("site-packages", "dist-packages"):
        return True
    return (folder / "__init__.py").exists() and any(folder.parent.glob(f"{folder.name}-*.dist-info"))
