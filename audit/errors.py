"""The error that users can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input or usage. The message names the file, the place and the fix; the CLI exits with 2."""


class LeakError(Exception):
    """A manifest fails `audit check`, so nothing may be trained on it. The CLI exits with 1."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a misspelt one, or else all of them."""
    by_lower = {option.lower(): option for option in valid}
    if nearest := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "None is defined."
