import itertools
import os
import subprocess
import sys
import time

import psutil
import pytest

from sgalign.errors import InputError
from sgalign.parallel import QUEUED_PER_WORKER, Executor, WorkerLostError


def test_one_worker_is_this_process():
    with Executor(1) as executor:
        assert list(executor.map(lambda _: os.getpid(), range(2))) == [os.getpid()] * 2


def test_workers_must_be_positive():
    with pytest.raises(InputError, match="at least 1"):
        Executor(0)


def test_results_come_in_order_from_single_threaded_workers_and_items_are_drawn_late():
    items = itertools.count()
    with Executor(2) as executor:
        results = executor.map(lambda n: (n * n, os.environ["OMP_NUM_THREADS"]), items)
        assert list(itertools.islice(results, 20)) == [(n * n, "1") for n in range(20)]
        assert next(items) <= 20 + 2 * QUEUED_PER_WORKER
        with pytest.raises(ZeroDivisionError):
            list(executor.map(lambda n: 1 / n, [1, 0]))


def test_a_death_costs_only_the_item_that_always_causes_it(tmp_path):
    def work(n):
        once = tmp_path / "died"
        if n == 9 or (n == 3 and not once.exists()):
            once.touch()
            os._exit(1)
        return n

    with Executor(2) as executor:
        found = list(executor.map(work, range(14), on_crash=lambda n: -n))
        assert found == [*range(9), -9, *range(10, 14)]
        with pytest.raises(WorkerLostError):
            list(executor.map(work, [9]))


def test_an_unguarded_script_works_and_leaves_no_orphans_when_killed(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import time\nfrom sgalign.parallel import Executor\n"
        "for _ in Executor(2).map(time.sleep, [0, 600, 600]):\n    print('started', flush=True)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline().strip() == b"started"
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()

    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(300):
        if any(map(alive, children)):
            time.sleep(0.1)
    assert len(children) >= 2
    assert not any(map(alive, children))
