"""A loaded candidate: calibrated probabilities, an uncertainty and a defer flag for each input."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.analyses import deferral
from audit.analyses.records import stored_records
from audit.data.feature_schema import Schema
from audit.data.samples import read_pixels
from audit.errors import InputError
from audit.inference.inputs import Given, find_samples, read_rows
from audit.inference.trained import Member, Run, Trained
from audit.protocol.models import complete_settings
from audit.stats.belief import mixture
from audit.store.trials import read_checkpoint, trial_folder
from audit.training.estimators import Estimator
from audit.training.own import as_a_guest

DOUBT = 0.25
"""The threshold for 1 minus the top probability."""
IMAGES_AT_ONCE = 256

Arrays = dict[str, NDArray[np.floating]]


class Predictor:
    def __init__(self, trained: Trained, device: str) -> None:
        self.trained, self.classes = trained, trained.dataset.classes
        record = stored_records(trained.folder).get("deferral")
        self._deferral = deferral.Settings(**record.settings if record else {})
        self._device = device
        self.models = {member.key: self._load(member) for member in trained.members}
        self.schema: Schema | None = None
        """The columns that a model of a table reads."""
        if trained.dataset.kind == "table":
            schemas = [model.encoder.schema for model in self.models.values()]
            features = dict.fromkeys(feature for schema in schemas for feature in schema.features)
            self.schema = Schema(tuple(features), schemas[0].id_column)

    def _load(self, member: Member) -> Any:
        trained = self.trained
        fix = "Use the libraries named in its trial.json, or move the folder away and repeat `audit run`."
        with self.explaining_errors(member, "cannot be loaded", fix), as_a_guest(member.files):
            checkpoint = read_checkpoint(trained.folder, trained.lock, member.key)
            if member.candidate.kind == "estimator":
                return Estimator.restore(checkpoint, member.candidate, member.files)
            from audit.inference.networks import Network

            return Network(trained, member, checkpoint, self._device)

    @contextmanager
    def explaining_errors(
        self, member: Member, what: str = "fails on these inputs", fix: str = "Check their values."
    ) -> Iterator[None]:
        """Each library has its own errors, for a damaged file as for a value that it cannot take."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            cause = (str(error).splitlines() or [type(error).__name__])[0]
            place = trial_folder(self.trained.folder, member.key)
            raise InputError(f"{place}: {what} ({cause}). {fix}") from error

    def predict(self, *given: Given) -> pd.DataFrame:
        """Means over the seeds. An input's result never depends on the other inputs."""
        if not given:
            raise InputError("Give something to predict.")
        parts, sizes = [], {member.candidate.training.image_size for member in self.trained.members}
        if schema := self.schema:
            for each in given:
                names, values = read_rows(each, schema)
                file = {"file": str(each) if isinstance(each, str | Path) else ""} if len(given) > 1 else {}
                parts.append(self._table(file | names, dict.fromkeys(sizes, values)))
        else:
            samples = find_samples(given)
            for first in range(0, len(samples), IMAGES_AT_ONCE):
                some = samples[first : first + IMAGES_AT_ONCE]
                pixels = {size: read_pixels(some, size) for size in sizes}
                parts.append(self._table({"id": [str(each) for each in some]}, pixels))
        return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)

    def _run(self, run: Run, values: Mapping[int, NDArray]) -> Arrays:
        """`values` goes by image size, in which members and the folds of a tuned candidate may differ."""
        found = []
        for each in run.members:
            with self.explaining_errors(each):
                own = values[each.candidate.training.image_size]
                found.append(self.models[each.key].predict(own, *filter(None, [self.schema])))
        if len(found) == 1:
            return found[0]
        logits, spread = mixture(np.array([each["logits"] for each in found]), run.weights)
        return {"logits": logits, "uncertainty": spread}

    def _table(self, names: dict[str, Any], values: Mapping[int, NDArray]) -> pd.DataFrame:
        runs = self.trained.runs
        found = [self._run(run, values) for run in runs]
        cooled = np.array(
            [each["logits"] / run.temperature for each, run in zip(found, runs, strict=True)], np.float64
        )
        weights = np.exp(cooled - cooled.max(2, keepdims=True))
        shares = (weights / weights.sum(2, keepdims=True)).mean(0)
        uncertainty = doubt = 1 - shares.max(1)
        default = DOUBT
        if "uncertainty" in found[0]:
            uncertainty = np.mean([each["uncertainty"] for each in found], axis=0, dtype=np.float64)
            if self._deferral.states(self.trained.name) or not _penalises_all_evidence(runs[0]):
                doubt, default = uncertainty, deferral.default_threshold(self.trained.candidate.model)
        columns = {
            "predicted": np.array(self.classes, object)[shares.argmax(1)],
            **{f"prob_{name}": shares[:, place] for place, name in enumerate(self.classes)},
            "uncertainty": uncertainty,
            # Whatever is not a number is deferred too.
            "defer": ~(doubt <= self._deferral.threshold_of(self.trained.name, default)),
        }
        return pd.DataFrame(names | columns)


def _penalises_all_evidence(run: Run) -> bool:
    """Whether its uncertainty is K / Σα under the audit paper's Eq. 13, and so high for every input."""
    first, *others = (member.candidate for member in run.members)
    settings = complete_settings(first.model, first.settings)
    if others or "uncertainty" in settings:  # the spread of members, or the entropy of passes
        return False
    return settings.get("loss") == "edl" and settings.get("kl_form", "whole") == "whole"
