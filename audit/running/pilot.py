"""A pilot's scores: on val alone, with no label. Its trials are replaced whenever they go stale."""

import shutil

import numpy as np
import pandas as pd

from audit.decision.design import compared
from audit.decision.scores import val_scores
from audit.errors import InputError
from audit.running.preparing import Audit
from audit.stats.calibration import fit_temperature
from audit.stats.catalogue import OF_PROBABILITIES, SCALED
from audit.store.trials import Predictions, TrialKey, read_record, read_trial, trial_folder, trial_keys

COLUMNS = ["dataset", "candidate", "seed", "metric", "value"]


def clear_stale(audit: Audit) -> None:
    """Files of predictions are simply read again, and ensembles combined again."""
    for key in trial_keys(audit.lock.protocol):
        kind = audit.lock.protocol.candidates[key.candidate].kind
        if kind in ("predictions", "ensemble") or not _is_current(audit, key):
            shutil.rmtree(trial_folder(audit.trials, key), ignore_errors=True)


def _is_current(audit: Audit, key: TrialKey) -> bool:
    try:
        return read_record(audit.trials, audit.lock, key) is not None
    except InputError:
        return False


def pilot_scores(audit: Audit) -> pd.DataFrame:
    """Of the trials that match the protocol as it is now. `ts_` metrics take their temperature from val."""
    rows = []
    for key in trial_keys(audit.lock.protocol):
        if _is_current(audit, key) and (trial := read_trial(audit.trials, audit.lock, key)):
            val, classes = trial.predictions["val"], len(audit.lock.protocol.datasets[key.dataset].classes)
            assert val.labels is not None
            temperature = fit_temperature(val.labels, val.logits, "shrunk")
            scaled = val_scores(
                Predictions(val.ids, val.labels, val.units, val.logits / temperature), classes
            )
            scores = val_scores(val, classes) | {SCALED + name: scaled[name] for name in OF_PROBABILITIES}
            rows += [(*key[:3], *item) for item in scores.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def spreads(audit: Audit, scores: pd.DataFrame) -> dict[tuple[str, str], tuple[float, int]]:
    """By dataset and metric: the largest SD of paired differences, and its degrees of freedom."""
    protocol, found = audit.lock.protocol, dict[tuple[str, str], tuple[float, int]]()
    for (dataset, metric), own in scores.groupby(["dataset", "metric"]):
        table, place = (
            own.pivot(index="seed", columns="candidate", values="value"),
            (str(dataset), str(metric)),
        )
        for name in compared(protocol, place[0]) if protocol.reference in table else ():
            differences = (table[name] - table[protocol.reference]).dropna() if name in table else pd.Series()
            if len(differences) > 1:
                spread = float(np.std(differences, ddof=1)), len(differences) - 1
                found[place] = max(found.get(place, spread), spread)
    return found
