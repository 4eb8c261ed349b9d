import subprocess

import pandas as pd
import pytest

import audit


def test_a_pilot_locks_nothing_replaces_what_is_stale_and_never_reads_test(fresh, unbroken):
    rows = pd.read_csv(fresh.path / "d.csv")
    for name in rows["id"][rows["split"].isin(["test", "cal"])]:
        (fresh.path / "data" / name).unlink()
    result = fresh.run(pilot=True, jobs=1)
    assert (result.results, len(result.trained), result.failures) == (None, 4, {})
    name = "trials/d/Full/1/predictions.parquet"
    real = pd.read_parquet(unbroken.out / name).query("split == 'val'")
    pd.testing.assert_frame_equal(pd.read_parquet(fresh.out / "private/pilot" / name), real)

    fresh.edit("width: 64", "width: 32")
    status, output = fresh.cli("run", "p.yaml", "--pilot", "--device", "cpu", "--jobs", "1")
    assert (status, "2 of 4 trials" in output, "on val" in output) == (0, True, True)
    assert not any(word in output for word in ("PASS", "INCONCLUSIVE", "VETO"))
    subprocess.run(["git", "init", "-q"], cwd=fresh.out, check=True)
    assert (
        subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=fresh.out)
        == b".gitignore\n"
    )


def test_a_plan_takes_its_spread_from_the_pilot_or_as_stated(files):
    assert "--spread macro_f1=" in audit.plan(files.protocol, out=files.out).power[-1]
    scores = (
        files.run(pilot=True).pilot.query("metric == 'macro_f1'").set_index(["candidate", "seed"])["value"]
    )
    power = "\n".join(audit.plan(files.protocol, out=files.out, spread={"nll": 0.05}).power)
    assert f"macro_f1: with a spread of {(scores['Ours'] - scores['Theirs']).std():.3g}," in power
    assert "nll: with a spread of 0.05, equal models need 41 seeds" in power  # statsmodels: 40.03
    with pytest.raises(audit.InputError, match="Did you mean 'nll'"):
        audit.plan(files.protocol, out=files.out, spread={"nl": 0.05})
