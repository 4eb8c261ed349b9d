"""Seeds and trials, named briefly in reasons and notes."""

from collections.abc import Iterable
from itertools import groupby

from audit.store.trials import TrialKey


def name_seeds(seeds: Iterable[int]) -> str:
    """`seed 3`, or `seeds 0-4, 7`."""
    ordered = sorted(seeds)
    runs = [[seed for _, seed in run] for _, run in groupby(enumerate(ordered), lambda at: at[1] - at[0])]
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"{'seeds' if len(ordered) > 1 else 'seed'} {', '.join(parts)}"


def name_trials(keys: Iterable[TrialKey], with_dataset: bool = True) -> str:
    """`d2/Slim seeds 0-4 and d2/Full seed 1`."""
    seeds: dict[str, list[int]] = {}
    for key in keys:
        owner = f"{key.dataset}/{key.candidate}" if with_dataset else key.candidate
        seeds.setdefault(owner, []).append(key.seed)
    return " and ".join(f"{owner} {name_seeds(own)}" for owner, own in seeds.items())
