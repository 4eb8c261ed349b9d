"""`audit demo`: a whole audit that needs no data and no checkout."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from audit.atomic import write_file
from audit.commands.run import RunResult, run
from audit.commands.split import split
from audit.data.manifest import read_manifest
from audit.errors import InputError

DATA = "sklearn:digits"
MANIFESTS: dict[str, dict[str, Any]] = {
    "digits.csv": {"classes": list("01234567")},
    "digits_held_out.csv": {"classes": list("89"), "probe": True},
}


def demo(folder: str | Path = "audit-demo", **options: Any) -> RunResult:
    """Write what `folder` lacks of the demo's manifests and protocol, and run it. `options` are `run`'s."""
    text = files("audit.protocol").joinpath("demo.yaml").read_text(encoding="utf-8")
    protocol = Path(folder, "protocols", "demo.yaml")
    manifests = {Path(folder, "manifests", name): how for name, how in MANIFESTS.items()}
    if protocol.exists() and protocol.read_text(encoding="utf-8-sig", errors="replace") != text:
        raise InputError(f"{protocol}: not the demo's. Give another folder, or run it with `audit run`.")
    for path, how in manifests.items():
        if path.exists() and not _was_made(path, how):
            raise InputError(f"{path}: not the demo's. Give another folder.")
    for path, how in manifests.items():
        if not path.exists():
            split(DATA, path, **how)
    if not protocol.exists():
        write_file(protocol, text)
    options.setdefault("out", Path(folder, "reports", "demo"))
    return run(protocol, **options)


def _was_made(path: Path, how: dict[str, Any]) -> bool:
    sidecar = read_manifest(path).sidecar
    return sidecar is not None and sidecar.source == DATA and how.items() <= sidecar.options.items()
