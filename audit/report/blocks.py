"""What a report is made of, whether it becomes Markdown, HTML or LaTeX. All of its text is plain."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

_NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?"
_NUMERIC = re.compile(rf"(?:{_NUMBER}%?(?: ± {_NUMBER})?)? ?(?:\[{_NUMBER}, {_NUMBER}\])?")


class Heading(NamedTuple):
    level: int
    text: str


class Text(NamedTuple):
    text: str
    code: bool = False
    """Backticks enclose code. Only for text that holds none of a user's."""


class Bullets(NamedTuple):
    items: Sequence[str]


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


class Picture(NamedTuple):
    """figures/<name>.png."""

    name: str
    caption: str = ""
    draw: Callable[[], Any] | None = None
    """Gives the figure. An analysis draws its own."""
    width: float = 0
    """In inches, once it is saved."""


Block = Heading | Text | Bullets | Table | Picture


class Label(str):
    """A cell that begins with a label or a verdict."""


class Judged(str):
    """A cell with a value, a line break and its label, which nothing may part."""


class Model(str):
    """A cell that begins with a candidate's name."""


def titled(title: str, blocks: Iterable[Block]) -> list[Block]:
    """A section, or nothing if it would be empty."""
    return [Heading(2, title), *found] if (found := list(blocks)) else []


def is_numeric(cell: str) -> bool:
    """A number, a mean ± SD, an interval, or a number with its interval."""
    return bool(cell and _NUMERIC.fullmatch(cell))
