import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Ray contacts outside addresses if it can. The process namespace ends all its daemons with the scenario.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_ray_gives_the_local_logits_though_a_worker_is_killed(fresh, unbroken):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs Linux namespaces and iproute2")
    scenario = [sys.executable, Path(__file__).with_name("ray_scenario.py")]
    ended = subprocess.run(
        [*ISOLATED, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *scenario],
        cwd=fresh.path,
        env=os.environ
        | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ended.returncode == 0, ended.stderr
    assert "killed a worker" in ended.stdout
    assert fresh.stored("predictions.parquet") == unbroken.stored("predictions.parquet")
    assert (fresh.out / "decisions.csv").read_bytes() == (unbroken.out / "decisions.csv").read_bytes()
