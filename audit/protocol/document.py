"""YAML 1.2 to plain values that remember their lines, and typed validation that reports those lines."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from audit.errors import InputError, suggestion

MOST_BYTES = 200_000
MOST_VALUES = 100_000
MOST_DEPTH = 20
MOST_MERGES = 100
"""Of a mapping that merges one that merges another, and so on."""
MOST_PROBLEMS = 20
LONGEST_KEY = 500

_TOO_DEEP = f"nested more than {MOST_DEPTH} levels deep. Flatten it."
_TAG = "tag:yaml.org,2002:"
_SCALARS = ("str", "int", "float", "bool", "null", "timestamp", "value", "merge")
_FIXES = {
    "escape": "Put a path with backslashes in single quotes.",
    r"'\t'": "Indent with spaces, not tabs.",
    "but got '{'": "Put a text with braces in quotes.",
    "stream": "Close it, or see whether the file is cut off.",
    "alias": "Define it further up with &name, or put the text in quotes.",
    "another document": "Remove the line `---`.",
    "": "Check the indentation, the brackets and the space after each colon, here and just above.",
}
"""By a part of the parser's complaint."""

Place = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)


class Document:
    """Collects problems, so that one reading reports them all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Place, int] = {}
        self._problems: dict[str, int] = {}
        self._count = 0
        self._yaml = YAML()
        self._yaml.max_depth = MOST_DEPTH
        if not path.is_file():
            raise InputError(f"{path}: no such protocol file. `audit init DATA` writes one.")
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: larger than a protocol can be ({MOST_BYTES:,} bytes). Is it one?")
        if not isinstance(root := self._parse(), MappingNode):
            raise InputError(
                f"{path}:1: a protocol is a YAML mapping, with keys such as 'seeds' and 'datasets'. "
                "`audit init DATA` writes one."
            )
        self.values: dict[str, Any] = self._plain(root, (), ())

    def at(self, place: Place, message: str) -> str:
        return f"{self.path}:{self._line(place)}: {message}"

    def complain(self, place: Place, message: str) -> None:
        self._problems[self.at(place, message)] = self._line(place)

    def raise_problems(self) -> None:
        if problems := sorted(self._problems, key=self._problems.__getitem__):
            if (more := len(problems) - MOST_PROBLEMS) > 1:
                problems[MOST_PROBLEMS:] = [f"{self.path}: and {more:,} more problems."]
            raise InputError("\n".join(problems))

    def validate(
        self, schema: type[M], values: Any, place: Place = (), owner: str = "", beside: tuple[str, ...] = ()
    ) -> M | None:
        """`values`, found at `place`, as `schema`. `beside` names the other keys that are valid there."""
        try:
            return schema.model_validate(values)
        except ValidationError as invalid:
            by_place: dict[Place, list[Mapping[str, Any]]] = {}
            for error in invalid.errors():
                by_place.setdefault(_written_place(values, error), []).append(error)
        for inner, errors in by_place.items():
            if errors[0]["type"] == "extra_forbidden":
                valid = [*_fields(schema, inner[:-1]), *(beside if len(inner) == 1 else ())]
                message = f"unknown setting '{inner[-1]}'{owner}. {suggestion(str(inner[-1]), valid)}"
            else:
                message = _in_words(".".join(map(str, place + inner)), errors)
            self.complain(place + inner, message)
        return None

    def _line(self, place: Place) -> int:
        while place and place not in self._lines:
            place = place[:-1]
        return self._lines.get(place, 1)

    def _refuse(self, node: Node, message: str) -> NoReturn:
        raise InputError(f"{self.path}:{node.start_mark.line + 1}: {message}")

    def _parse(self) -> Node | None:
        """Aliases are not yet expanded, so this takes no longer than the text is long."""
        content = self.path.read_bytes()
        try:
            with warnings.catch_warnings(action="ignore"):  # YAML allows an anchor's name to be reused
                return self._yaml.compose(content)
        except MaxDepthExceededError as error:
            line, message = error.problem_mark.line, _TOO_DEEP
        except MarkedYAMLError as error:
            fix = next(fix for part, fix in _FIXES.items() if part in error.problem)
            if b"\xc2\xa0" in content:
                fix = "The file holds no-break spaces, which YAML does not take for spaces. Replace them."
            # What is never closed is found where it opens.
            line = (("stream" in error.problem and error.context_mark) or error.problem_mark).line
            message = f"{', '.join(filter(None, [error.context, error.problem]))}. {fix}"
        except ReaderError as error:
            line, message = content.count(b"\n", 0, error.position), "not plain text. Save it as UTF-8."
        except (YAMLError, ValueError, OverflowError, AssertionError):  # an odd escape or %YAML directive
            line, message = 0, "not YAML 1.2. Check its directives, and backslashes in double quotes."
        raise InputError(f"{self.path}:{line + 1}: {message}")

    def _plain(self, node: Node, place: Place, above: tuple[Node, ...]) -> Any:
        self._count += 1 + len(node.value) // 100  # a long text counts as several
        if node in above:
            self._refuse(node, "this anchor is used inside itself. Write its values out.")
        if len(place) > MOST_DEPTH or len(above) > MOST_DEPTH + MOST_MERGES:
            self._refuse(node, _TOO_DEEP)
        if self._count > MOST_VALUES:
            self._refuse(node, f"its aliases expand to more than {MOST_VALUES:,} values. Use fewer.")
        kind = str(node.tag).removeprefix(_TAG)
        if isinstance(node, MappingNode) and kind == "map":
            return self._mapping(node, place, (*above, node))
        if isinstance(node, SequenceNode) and kind == "seq":
            return [self._plain(each, (*place, at), (*above, node)) for at, each in enumerate(node.value)]
        if isinstance(node, ScalarNode) and kind in _SCALARS:
            return self._scalar(node, kind)
        self._refuse(node, f"a protocol has no use for the tag {kind}. Remove it.")

    def _mapping(self, node: MappingNode, place: Place, above: tuple[Node, ...]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        merged: list[Node] = []
        for key, value in node.value:
            if not isinstance(key, ScalarNode) or len(key.value) > LONGEST_KEY:
                self._refuse(key, f"a key is a text of up to {LONGEST_KEY} characters. Shorten or quote it.")
            if key.tag == f"{_TAG}merge":
                if merged:
                    self._refuse(key, 'duplicate key "<<". Merge several with `<<: [*a, *b]`.')
                merged = value.value if isinstance(value, SequenceNode) else [value]
                continue
            name = str(self._plain(key, place, above))
            if name in values:
                line = key.start_mark.line + 1
                self._problems[f'{self.path}:{line}: duplicate key "{name}". Keep one of the two.'] = line
                continue
            self._lines.setdefault((*place, name), key.start_mark.line + 1)
            values[name] = self._plain(value, (*place, name), above)
        for other in merged:
            if not isinstance(other, MappingNode):
                self._refuse(other, "only a mapping can be merged, as in `<<: *name`.")
            for name, value in self._plain(other, place, above).items():
                values.setdefault(name, value)
        return values

    def _scalar(self, node: ScalarNode, kind: str) -> Any:
        try:
            value = self._yaml.constructor.construct_object(node, deep=True)
            text = str(value)
        except (YAMLError, ValueError, LookupError):
            self._refuse(node, f"{node.value[:60]!r} is no valid {kind}. If it is text, put it in quotes.")
        if kind == "float" and not math.isfinite(value):
            self._refuse(node, "a setting is infinite or not a number, which the lock cannot hold.")
        if re.search("[\0\ud800-\udfff]", text):
            self._refuse(node, f"an escape stands for no character. {_FIXES['escape']}")
        plain = {"bool": bool, "int": int, "float": float}.get(kind, str)
        return None if value is None else plain(value)


def _written_place(values: Any, error: Mapping[str, Any]) -> Place:
    """Pydantic also puts the members of unions into an error's place."""
    place = []
    for part in error["loc"]:
        keys = range(len(values)) if isinstance(values, list) else values if isinstance(values, dict) else ()
        if part in keys:
            place.append(part)
            values = values[part]
    return (*place, error["loc"][-1]) if error["type"] == "missing" else tuple(place)


def _in_words(name: str, errors: list[Mapping[str, Any]]) -> str:
    """A value that suits no member of a union has an error for each."""
    kind, message, given = (errors[0][key] for key in ("type", "msg", "input"))
    if kind == "missing":
        return f"'{name}' is missing. Add it."
    if not message.startswith("Input should "):
        return f"{name}: {message.removeprefix('Value error, ')}."
    wanted = " or ".join(
        "be a mapping"
        if error["type"] in ("model_type", "dict_type")
        else error["msg"].removeprefix("Input should ")
        for error in errors
    )
    if given is None:
        return f"{name} should {wanted}, but is empty. Fill it in, or remove it."
    fix = " Put it in quotes." if kind == "string_type" and isinstance(given, int | float) else ""
    return f"{name} should {wanted}, but is {repr(given)[:60]}.{fix}"


def _fields(schema: type[BaseModel], place: Place) -> list[str]:
    """The keys that are valid at `place` inside `schema`."""
    for part in place:
        if field := schema.model_fields.get(str(part)):
            schema = next(_schemas(field.annotation), schema)
    return list(schema.model_fields)


def _schemas(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _schemas(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
