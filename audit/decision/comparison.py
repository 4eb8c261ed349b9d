"""One candidate against the reference on one endpoint, paired by seed and fold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from audit.decision.design import Design, Row, overlap_ratio, rows, rules
from audit.decision.evidence import MISSING, Evidence, Source
from audit.decision.labels import Rule
from audit.decision.looks import Ending, Look, Obstacle, follow
from audit.decision.phrases import name_trials
from audit.protocol.resolved import Protocol
from audit.stats.calibration import on_grid_end
from audit.stats.catalogue import COUNTS, SCALED
from audit.stats.estimates import Part, estimates
from audit.stats.intervals import has_no_spread
from audit.stats.resampling import Block, sampling_noise
from audit.stats.softmax import FloatArray
from audit.store.trials import TrialKey


@dataclass(frozen=True)
class Comparison:
    protocol: Protocol
    design: Design
    evidence: Evidence
    row: Row
    rule: Rule

    @cached_property
    def ending(self) -> Ending:
        return follow(self.design, self.rule, self.look)

    @property
    def seeds(self) -> int:
        """How many the look needs at which the row stands."""
        return self.design.looks[self.ending.step]

    @property
    def pairs(self) -> int:
        """Of those seeds, the ones at which both models have a value in every fold."""
        return len(self.differences)

    @property
    def differences(self) -> FloatArray:
        """For each of those pairs, its mean over the folds."""
        ours, theirs = self._values(self.seeds)
        return (means := (ours - theirs).mean(axis=1))[np.isfinite(means)]

    def blocks(self, seeds: int) -> dict[Source, Block]:
        """The samples that the endpoint depends on, with both models' influences on each."""
        sides = [
            [[self.evidence.scores[key].influences[self.row.endpoint] for key in keys] for keys in side]
            for side in self._keys(seeds)
        ]
        dataset, columns = self.row.holdout.dataset, dict[Source, list[int]]()
        for split in sides[0][0][0]:
            for column, fold in enumerate(self.protocol.datasets[dataset].fold_numbers):
                columns.setdefault(Source.of(dataset, split, fold), []).append(column)
        return {
            source: Block(
                self.evidence.samples[source],
                *([[folds[column][source.split] for column in own] for folds in side] for side in sides),
            )
            for source, own in columns.items()
        }

    def look(self, seeds: int) -> Look:
        """At the protocol's first `seeds` seeds."""
        keys = [key for side in self._keys(seeds) for folds in side for key in folds]
        if gap := self._gap(keys):
            return Look(None, obstacle=gap)
        ours, theirs = self._values(seeds)
        own, shared = self._test_set_noise(seeds)
        ratio = overlap_ratio(self.protocol.datasets[self.row.holdout.dataset])
        plain, with_samples = estimates(ours - theirs, ratio, own, shared)
        resampled = with_samples if all(part.df for part in (*own, *shared)) else None
        over_seeds = self.protocol.interval == "seeds"
        look = Look(plain if over_seeds and all(part.df for part in own) else resampled, resampled)
        if self.row.endpoint in COUNTS:
            return look._replace(exact=not np.ptp(ours - theirs))
        if obstacle := self._unfitted_temperature(keys):
            return look._replace(obstacle=obstacle)
        if look.estimate is None:
            reason = "the rows cannot be resampled: no class has two groups or rows"
            return look._replace(obstacle=Obstacle(reason, "none"))
        axes = (0, 1) if ours.shape[1] > 1 else (1,)
        if over_seeds and not own and all(has_no_spread(ours.mean(axis), theirs.mean(axis)) for axis in axes):
            reason = "the interval has zero width: every seed gives the same difference"
            return look._replace(obstacle=Obstacle(reason, "seeds"))
        return look

    def _test_set_noise(self, seeds: int) -> tuple[list[Part], list[Part]]:
        """That of the folds' own test rows, and that of each sample that all trials share."""
        blocks = self.blocks(seeds)
        own = [block for source, block in blocks.items() if source.fold is not None]
        shared = [sampling_noise([block]) for source, block in blocks.items() if source.fold is None]
        return [sampling_noise(own)] if own else [], shared

    def _keys(self, seeds: int) -> list[list[list[TrialKey]]]:
        """The candidate's and the reference's, by seed and fold."""
        holdout = self.row.holdout
        folds = self.protocol.datasets[holdout.dataset].fold_numbers
        return [
            [
                [TrialKey(holdout.name, name, seed, fold) for fold in folds]
                for seed in self.protocol.seeds[:seeds]
            ]
            for name in (self.row.candidate, self.protocol.reference)
        ]

    def _values(self, seeds: int) -> list[FloatArray]:
        """Each of shape (seeds, folds), with NaN where there is none."""
        return [np.array([[self._value(key) for key in keys] for keys in side]) for side in self._keys(seeds)]

    def _value(self, key: TrialKey) -> float:
        scores, endpoint = self.evidence.scores.get(key), self.row.endpoint
        return scores.metrics[endpoint] if scores and endpoint in scores.influences else np.nan

    def _gap(self, keys: list[TrialKey]) -> Obstacle | None:
        """Why some trial has no value, if one has none. The other seeds would be a biased sample."""
        by_cause: dict[str, list[TrialKey]] = {}
        for key in (key for key in keys if np.isnan(self._value(key))):
            scores = self.evidence.scores.get(key)
            undefined = scores is not None and self.row.endpoint in scores.metrics
            cause = "the metric is undefined" if undefined else self.evidence.faults.get(key, MISSING)
            by_cause.setdefault(cause, []).append(key)
        if not by_cause:
            return None
        reason = "; ".join(f"{cause}: {name_trials(own, False)}" for cause, own in by_cause.items())
        return Obstacle(reason, "trials" if by_cause.keys() == {MISSING} else "none")

    def _unfitted_temperature(self, keys: list[TrialKey]) -> Obstacle | None:
        if not self.row.endpoint.startswith(SCALED):
            return None
        stuck = [key for key in keys if on_grid_end(self.evidence.scores[key].metrics["temperature"])]
        reason = f"temperature on the end of the grid: {name_trials(stuck, False)}"
        return Obstacle(reason, "none") if stuck else None


def comparisons(protocol: Protocol, evidence: Evidence) -> list[Comparison]:
    """One for each row of decisions.csv."""
    design, by_dataset = Design.of(protocol), {name: rules(protocol, name) for name in protocol.datasets}
    return [
        Comparison(protocol, design, evidence, row, by_dataset[row.holdout.dataset][row.endpoint])
        for row in rows(protocol)
    ]
