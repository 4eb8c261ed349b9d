"""Users' text in a CSV cell, so that a spreadsheet shows it and never runs it as a formula."""

import re

# Leading apostrophes count too: otherwise `=1` and `'=1` would be stored alike.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate. Not for numbers."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
