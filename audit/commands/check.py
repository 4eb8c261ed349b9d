"""`audit check`: keep leaks out."""

from collections.abc import Mapping
from pathlib import Path

from audit.data.leakage import CheckResult, check_manifests
from audit.errors import InputError
from audit.protocol.reading import is_protocol, read_protocol, require_known_roots
from audit.running.inputs import check_locations


def check(*paths: str | Path, roots: Mapping[str, str | Path] | None = None) -> CheckResult:
    """Check manifests, folders of manifests and protocols. With no path, all of `manifests/`.

    `roots` says where the data is, by the name of a protocol's dataset or probe, or a manifest's stem.
    """
    roots = roots or {}
    manifests, protocols = [], []
    for path in map(Path, paths or ["manifests"]):
        if is_protocol(path):
            protocols.append(read_protocol(path))
        elif not path.is_dir():
            manifests.append(path)
        elif found := sorted(path.glob("[!.]*.[cC][sS][vV]")):
            manifests += found
        else:
            raise InputError(
                f"{path}: holds no manifest. Make one with `audit split DATA -o manifests/NAME.csv`."
            )
    require_known_roots(
        roots, [*(path.stem for path in manifests), *(n for file in protocols for n in file.data_names)]
    )
    results = [check_locations(file.locations(roots)) for file in protocols]
    if manifests:
        own_roots = {path: Path(roots[path.stem]).expanduser() for path in manifests if path.stem in roots}
        results.append(check_manifests(list(dict.fromkeys(manifests)), own_roots))
    return CheckResult(
        findings=[finding for result in results for finding in result.findings],
        unchecked=[line for result in results for line in result.unchecked],
        checked=list(dict.fromkeys(path for result in results for path in result.checked)),
    )
