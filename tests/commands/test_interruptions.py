import os
import resource
import shutil
import signal

import psutil
import pytest

RUN = ("run", "p.yaml", "--device", "cpu")


def wait_for(process, text):
    assert any(text in line for line in process.stderr)


@pytest.mark.parametrize(
    ("stop", "status", "jobs"), [(signal.SIGKILL, -9, (1, 3)), (signal.SIGINT, 130, (1, 1))]
)
def test_a_stopped_and_resumed_run_equals_an_unbroken_one(fresh, unbroken, stop, status, jobs):
    process = fresh.start(*RUN, "--jobs", str(jobs[0]), start_new_session=True)
    wait_for(process, "val macro-F1")
    workers = psutil.Process(process.pid).children()
    # Ctrl-C reaches the whole group, and `kill -9` only the run itself.
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, 5)[1])
    kept = fresh.stored("trial.json")
    assert 1 <= len(kept) < 4

    assert len(fresh.run(jobs=jobs[1]).trained) == 4 - len(kept)
    assert kept.items() <= fresh.stored("trial.json").items()
    for name in ("predictions.parquet", "model.safetensors"):
        assert fresh.stored(name) == unbroken.stored(name)


def test_a_second_run_is_turned_away_and_a_killed_worker_is_replaced(fresh, unbroken):
    first = fresh.start(*RUN, "--jobs", "1")
    wait_for(first, "Training on")
    (worker,) = psutil.Process(first.pid).children()
    worker.suspend()
    status, output = fresh.cli(*RUN)
    worker.kill()
    assert (status, "another `audit run` is working here" in output) == (2, True)
    assert "tried again on its own" in first.communicate()[1]
    assert first.returncode == 0
    assert fresh.stored("predictions.parquet") == unbroken.stored("predictions.parquet")


def test_a_disk_that_fills_up_leaves_no_half_trial(finished, unbroken):
    trial = finished.out / "trials" / "d" / "Slim" / "0"
    shutil.rmtree(trial)
    # Room for the predictions, but not for the checkpoint after them.
    status, output = finished.cli(
        *RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
    )
    assert (status, "File too large" in output) == (3, True)
    assert not trial.exists()
    assert len(finished.stored("trial.json")) == 3
    assert not list(finished.out.glob("private/**/*.parquet"))
    assert finished.cli(*RUN)[0] == 0
    assert finished.stored("predictions.parquet") == unbroken.stored("predictions.parquet")
