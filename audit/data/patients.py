"""Real patients, read again from the data: a manifest holds only numbers that mean nothing outside it."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from audit.data.folders import subfolder_key
from audit.data.groups import captured_keys, group_key
from audit.data.manifest import Manifest
from audit.data.sources import Columns, read_listing

_COMMONPLACE = re.compile(
    r"(case|patient|pat|pt|p|subject|subj|sub|s|study|series|video|vid|clip|scan|sample|image|img|frame|"
    r"lesion|group|g|id|no|nr|benign|malignant|normal|control|unknown|anonymous|anon|none|null|nan|na)*"
)


@dataclass(frozen=True)
class Grouping:
    """How one manifest's groups were made, in a form that also applies to the files of another."""

    regex: str | None
    listed: dict[str, str]
    """The key of each file, by place, where groups came from a column or from subfolders."""

    def keys(self, places: Iterable[str]) -> list[str]:
        if self.regex:
            return [key or "" for key in captured_keys(places, self.regex)]
        return [self.listed.get(place, "") for place in places]


def places(root: Path | str, ids: Iterable[str]) -> list[str]:
    """A name for each file that is the same whichever root leads to it."""
    base = root if isinstance(root, str) else root.as_posix()
    return [posixpath.normpath(posixpath.join(base, id)) for id in ids]


def read_grouping(manifest: Manifest, root: Path | str) -> Grouping | None:
    """None if the manifest records no grouping. InputError if its listing can't be read."""
    sidecar = manifest.sidecar
    if sidecar is None or isinstance(root, str):
        return None
    options = sidecar.options
    if regex := options.get("group_regex"):
        return Grouping(regex, {})
    if not options.get("group"):
        return None
    if sidecar.layout == "listing":
        columns = Columns(path=options.get("path"), group=options["group"])
        rows = read_listing(root / Path(sidecar.source).name, columns, labelled=False).rows
        ids, keys = rows["id"], list(rows["key"])
    else:
        ids, probe = manifest.rows["id"], manifest.is_probe
        keys = [group_key(subfolder_key(id, probe)) for id in ids]
    return Grouping(None, dict(zip(places(root, ids), keys, strict=True)))


def is_distinctive(key: str) -> bool:
    """Whether two unrelated sources are unlikely both to use this key, as they do `12` or `case_012`."""
    digits = "".join(number.lstrip("0") for number in re.findall(r"\d+", key))
    return len(digits) > 5 or not _COMMONPLACE.fullmatch(re.sub(r"[\W\d_]", "", key))
