"""Which column of a user's table holds the path, the label, the id, the patient or the split."""

from audit.data.folders import are_splits, split_named
from audit.data.groups import PATIENT_TITLES
from audit.data.images import SUFFIXES
from audit.data.tables import Table, examples
from audit.errors import InputError

PATH_TITLES = (
    *("path", "file", "filename", "filepath", "image", "image_path", "image_file", "image_name"),
    *("image_filename", "img", "img_path"),
)
LABEL_TITLES = ("label", "labels", "class", "class_name", "diagnosis", "target")
# Among features, these are as often a finding or a kind of thing.
IMAGE_LABEL_TITLES = (*LABEL_TITLES, "dx", "category")
ID_TITLES = (
    "id",
    "s/n",
    "serial",
    "serial_number",
    "no.",
    "row",
    "row_id",
    "record_id",
    "sample_id",
    "index",
)
_AMBIGUOUS_AMONG_FEATURES = ("case", "study", "video", "lesion")
_FIRST = 20
_COUNTING = [[str(start + step) for step in range(_FIRST)] for start in (0, 1)]


def path_column(table: Table) -> str | None:
    """None for a table of features."""
    endings = tuple(SUFFIXES)
    with_images = [
        name for name, cells in _first_rows(table) if any(cell.lower().endswith(endings) for cell in cells)
    ]
    usual = table.present(PATH_TITLES)
    if any(name.lower().endswith(endings) for name in with_images):
        raise InputError(
            f"{table.path}: no header. Add a first row that names the columns, such as path,label."
        )
    if not usual and not with_images:
        return None
    return only(table, [name for name in usual if name in with_images] or with_images or usual, "path")


def patient_columns(table: Table, among_features: bool) -> list[str]:
    """The widest grouping first."""
    titles = [name for name in PATIENT_TITLES if not (among_features and name in _AMBIGUOUS_AMONG_FEATURES)]
    return [title for name in titles for title in table.present([name]) if (table.column(title) != "").any()]


def id_column(table: Table) -> str | None:
    """As a feature, a running number would hide every duplicate row."""
    if found := [title for name in ID_TITLES for title in table.present([name])]:
        return found[0]
    for name, cells in _first_rows(table):
        if name and cells in _COUNTING:
            return name
    return None


def split_column(table: Table) -> str | None:
    """The column that holds train and val or test, whatever its title."""
    likely = [
        name
        for name, cells in _first_rows(table)
        if name and any(cells) and all(split_named(cell) for cell in cells if cell)
    ]
    names = dict.fromkeys([*table.present(["split"]), *likely])
    return next((name for name in names if are_splits(table.column(name).unique())), None)


def only(table: Table, names: list[str], option: str) -> str:
    if len(set(names)) == 1:
        return names[0]
    reason = f"{' and '.join(map(repr, names))} could each be the" if names else "found no"
    titles = examples([repr(name[:60]) for name in table.header if name], 40)
    raise InputError(f"{table.path}: {reason} {option} column. Name it with --{option}: {titles}.")


def _first_rows(table: Table) -> list[tuple[str, list[str]]]:
    return [
        (name, cells[:_FIRST].to_pylist()) for name, cells in zip(table.header, table.columns, strict=True)
    ]
