import re
import shutil

import pytest

import audit


def test_a_plan_times_what_is_pending_and_stores_no_trial(finished):
    shutil.rmtree(finished.out / "trials" / "d" / "Slim")
    status, output = finished.cli("plan", "p.yaml", "--device", "cpu", "--jobs", "1")
    assert status == 0
    assert re.search(r"2 trials are pending: up to about \d+ \w+ on cpu, 1 at once", output)
    assert len(finished.stored("trial.json")) == 2


def test_a_plan_counts_trials(files):
    files.run()
    shutil.rmtree(files.out / "trials" / "d" / "Theirs" / "1")
    planned = audit.plan(files.protocol, out=files.out)
    assert planned.trials.to_numpy().tolist() == [["d", "Ours", 3, 0], ["d", "Theirs", 2, 1]]


def test_a_plan_locks_only_when_asked(files):
    audit.plan(files.protocol, out=files.out)
    assert not files.out.exists()
    assert files.cli("plan", "p.yaml", "--lock")[0] == 0
    assert not (files.out / "trials").exists()
    files.edit("seeds: 3", "seeds: 4")
    with pytest.raises(audit.InputError, match="seeds"):
        files.run()


def test_an_endpoint_of_an_uncertainty_that_a_model_lacks_is_named_beforehand(files, capsys):
    for seed in range(3):
        files.write("Theirs", seed, files.table("Theirs", seed).assign(uncertainty=0.5))
    files.edit("nll: {", "uncertainty_aurc: {")
    warning = "d: Ours has no uncertainty of its own, so uncertainty_aurc will be INCONCLUSIVE for it."
    power = audit.plan(files.protocol, out=files.out).power
    assert [line for line in power if "no uncertainty" in line] == [warning]
    audit.run(files.protocol, out=files.out)
    assert warning in capsys.readouterr().err
