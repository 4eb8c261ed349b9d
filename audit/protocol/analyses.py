"""The table of analyses. Each is a module of `audit.analyses`, which loads only when it is used.

It has `Settings`, `compute(study, settings) -> Computed`, `summary(table)` and `draw(table, colours)`. It
may have `check(study, settings)`, which runs before any training, `draw_private(table)`, and
`files(study, settings)`, for any further files that it reads.
"""

from importlib import import_module
from typing import Any

from pydantic import BaseModel

from audit.errors import suggestion
from audit.protocol.document import Document

ANALYSES = {
    "overview": "data",
    "association": "data",
    "deferral": "predictions",
    "importance": "checkpoints",
    "subgroups": "data",
    "counterfactuals": "checkpoints",
    "transfer": "checkpoints",
    "evidence": "checkpoints",
    "convergence": "predictions",
    "noise": "checkpoints",
}
"""What each needs. One that needs only stored `predictions` can be computed again by `audit decide`."""


def analysis(name: str) -> Any:
    return import_module(f"audit.analyses.{name}")


def analysis_settings(document: Document, stated: dict[str, Any]) -> dict[str, BaseModel]:
    found = {}
    for name, values in stated.items():
        place = ("analyses", name)
        if name not in ANALYSES:
            document.complain(place, f"unknown analysis '{name}'. {suggestion(name, ANALYSES)}")
        elif valid := document.validate(
            analysis(name).Settings, values or {}, place, f" for analysis '{name}'"
        ):
            found[name] = valid
    return found
