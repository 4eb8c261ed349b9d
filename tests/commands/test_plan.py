import shutil

import pytest

import audit


def test_a_plan_counts_trials_and_stores_none(finished):
    shutil.rmtree(finished.out / "trials" / "d" / "Slim" / "1")
    planned = audit.plan(finished.protocol, out=finished.out, device="cpu")
    assert planned.trials.to_numpy().tolist() == [["d", "Full", 2, 0], ["d", "Slim", 1, 1]]
    assert (planned.seconds > 0, planned.where) == (True, "cpu, 1 at once")
    assert len(finished.stored("trial.json")) == 3


def test_a_plan_locks_only_when_asked(fresh):
    status, output = fresh.cli("plan", "p.yaml", "--jobs", "1")
    assert (status, "4 trials are pending" in output, fresh.out.exists()) == (0, True, False)
    assert fresh.cli("plan", "p.yaml", "--lock")[0] == 0
    assert not (fresh.out / "trials").exists()
    fresh.edit("seeds: 2", "seeds: 3")
    with pytest.raises(audit.InputError, match="seeds"):
        fresh.run()
