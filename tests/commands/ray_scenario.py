"""Runs p.yaml on a two-node Ray cluster and kills a task's worker. Needs a namespace with only loopback."""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]
start = [Path(sys.executable).with_name("ray"), "start", "--node-ip-address=127.0.0.1", "--num-cpus=1"]
start += ["--disable-usage-stats", f"--object-store-memory={10**8}"]
with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:  # short, for Unix sockets
    subprocess.run(
        [*start, "--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={folder}"], check=True
    )
    subprocess.run([*start, "--address=127.0.0.1:6379"], check=True)
    run = subprocess.Popen([sys.executable, "-P", "-m", "audit", "run", "p.yaml", "--ray", "127.0.0.1:6379"])
    while run.poll() is None:
        # The process namespace holds only what this script started.
        tasks = [
            each for each in psutil.process_iter(["cmdline"]) if "ray::_train" in (each.info["cmdline"] or [])
        ]
        if len(tasks) == 2 and any(Path("reports").glob("p/trials/*/*/*")):
            tasks[0].kill()
            print("killed a worker", flush=True)
            break
        time.sleep(0.05)
    sys.exit(run.wait())
