"""Find out whether a model earned its complexity.

The commands are also functions that return data. They load on first use, so that importing the
package costs nothing and judging never loads torch.
"""

from importlib import import_module
from typing import Any

from audit.errors import InputError, LeakError

_COMMANDS = (
    "demo",
    "init",
    "split",
    "check",
    "plan",
    "run",
    "decide",
    "load",
    "predict",
    "explain",
    "check_candidate",
)
__all__ = ["InputError", "LeakError"]


def __getattr__(name: str) -> Any:
    if name in _COMMANDS:
        return getattr(import_module(f"audit.commands.{name}"), name)
    raise AttributeError(f"module 'audit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_COMMANDS]
