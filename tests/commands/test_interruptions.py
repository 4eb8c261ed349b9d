import os
import resource
import shutil
import signal

import psutil

RUN = ("run", "p.yaml", "--device", "cpu", "--jobs", "1")


def wait_for(process, text):
    assert any(text in line for line in process.stderr)


def test_a_run_that_is_stopped_twice_and_resumed_equals_an_unbroken_one(fresh, unbroken):
    kept = {}
    # `kill -9` reaches only the run itself, and Ctrl-C the whole group.
    for send, stop, status in [(os.kill, signal.SIGKILL, -9), (os.killpg, signal.SIGINT, 130)]:
        process = fresh.start(*RUN, start_new_session=True)
        wait_for(process, "Training on")
        workers = psutil.Process(process.pid).children()
        wait_for(process, "val macro-F1")
        send(process.pid, stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, 5)[1])
        assert kept.items() < fresh.stored("trial.json").items()
        kept = fresh.stored("trial.json")

    assert len(fresh.run(jobs=1).trained) == 4 - len(kept)
    assert kept.items() <= fresh.stored("trial.json").items()
    for name in ("predictions.parquet", "model.safetensors"):
        assert fresh.stored(name) == unbroken.stored(name)


def test_a_second_run_is_turned_away_and_a_killed_worker_is_replaced(finished, unbroken):
    shutil.rmtree(finished.out / "trials" / "d" / "Slim")
    first = finished.start(*RUN)
    wait_for(first, "Training on")
    (worker,) = psutil.Process(first.pid).children()
    worker.suspend()
    status, output = finished.cli(*RUN)
    worker.kill()
    assert (status, "another `audit run` is working here" in output) == (2, True)
    assert "tried again on its own" in first.communicate()[1]
    assert first.returncode == 0
    assert finished.stored("predictions.parquet") == unbroken.stored("predictions.parquet")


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
    assert finished.run().trained == [("d", "Slim", 0, None)]
    assert finished.stored("predictions.parquet") == unbroken.stored("predictions.parquet")
