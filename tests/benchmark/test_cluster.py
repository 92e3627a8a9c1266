import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

from sgalign import InputError, mosaic, parallel
from sgalign.benchmark.runner import evaluate
from sgalign.parallel import Executor
from sgalign.synthetic import make_room, overlapping_views

pytest.importorskip("distributed")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("the cluster did not start")


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler's address, and its two worker processes."""
    from distributed import Client

    described = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(program, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", 0, "--scheduler-file", described)
        wait_until(lambda: described.exists() and described.read_text().endswith("}"))
        address = json.loads(described.read_text())["address"]
        workers = [start("worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", ".") for _ in range(2)]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


def test_killing_a_worker_mid_run_changes_no_score(cluster, strict, tmp_path):
    address, workers = cluster
    local = evaluate(strict, tmp_path / "local", "geometric")

    def kill_one(done, total):
        if done == 2:
            workers[0].kill()

    with Executor(cluster=address) as executor:
        assert executor.workers == 2
        remote = evaluate(strict, tmp_path / "remote", "geometric", executor=executor, progress=kill_one)
    assert workers[0].wait() != 0
    assert remote.summary == local.summary
    assert remote.summary["crashed"] == 0


def test_an_address_where_no_scheduler_answers_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler"):
            Executor(cluster=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


def test_a_mosaic_on_a_cluster_that_loses_a_worker_is_the_local_one(cluster):
    address, workers = cluster
    rooms = [make_room(seed, points_per_m2=250) for seed in (1, 2)]
    scenes = [view.scene for room in rooms for view in overlapping_views(room, 1, 4, overlap=(0.45, 0.9))]
    local = mosaic(scenes, workers=1)
    remote = mosaic(scenes, cluster=address, progress=lambda done: done > 1 and workers[0].kill())
    assert workers[0].wait(timeout=10) != 0
    assert remote.components == local.components == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert np.allclose(remote.poses, local.poses, atol=1e-9)
