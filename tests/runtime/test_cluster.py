import math
import operator
import os
import pickletools
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from clusters import local_client

from dsvm.runtime import worker
from dsvm.runtime.choice import open_executor
from dsvm.runtime.tasks import task
from dsvm.threads import OutOfTime


def summing():
    def total(*refs):  # nested, so that it travels by value
        return sum(ref.get() for ref in refs)

    return total


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP])
def test_results_are_made_again_from_placed_values(harm, monkeypatch):
    monkeypatch.setattr("dsvm.planner.machines.IDLE_SECONDS", 3)
    monkeypatch.setattr("dsvm.planner.machines.TTL_SHARE", 0)
    made = []
    with local_client() as client, open_executor(client) as executor:
        placed = executor.place([lambda i=i: made.append(i) or np.full(3, i) for i in (1, 2)])
        chain = placed
        for _ in range(3):  # only the last of these stay on the workers
            chain = executor.start([task("add", summing(), link, own) for link, own in zip(chain, placed, strict=True)])
        executor.wait(chain)
        [address] = client.who_has([placed[0].future])[placed[0].future.key]
        pid = client.run(os.getpid)[address]
        os.kill(pid, harm)
        try:
            [result] = executor.run([task("add", summing(), *chain)])
        finally:
            if harm == signal.SIGSTOP:
                os.kill(pid, signal.SIGCONT)
    assert result.tolist() == [12] * 3 and made.count(1) > 1


def test_a_deadline_ends_the_wait_for_a_task_that_does_not_look_at_it(client):
    with open_executor(client) as executor:
        executor.set_deadline(time.monotonic() + 0.1)
        with pytest.raises(OutOfTime):
            executor.run([task("sleep", time.sleep, 2)])
        executor.set_deadline(math.inf)
        assert executor.run([task("add", operator.add, 1, i) for i in range(3)]) == [1, 2, 3]


def test_a_deadline_is_translated_to_the_workers_clock():
    skew = 1e6
    order = worker.Order("another machine", 1, 1, time.monotonic() + skew, time.monotonic() + skew + 60, False)
    _, team = worker._admit(order, threads=1)
    assert team.deadline - time.monotonic() == pytest.approx(60, abs=5)


def test_what_the_scheduler_unpickles_needs_no_dsvm(client, monkeypatch):
    import cloudpickle

    sent, submit = [], client.map
    monkeypatch.setattr(client, "map", lambda *a, **options: sent.append(cloudpickle.dumps(a)) or submit(*a, **options))
    with open_executor(client) as executor:
        assert executor.run([task("name", repr, worker.Reply(1, [], 2))]) == [
            "Reply(value=1, timings=[], kernel_entries=2)"
        ]
    operations = list(pickletools.genops(sent[0]))
    modules = [operations[i - 4][1] for i, (code, _, _) in enumerate(operations) if code.name == "STACK_GLOBAL"]
    assert modules and not any(str(module).startswith("dsvm") for module in modules)


@pytest.mark.parametrize("package", ["cascade", "kernels", "partitions", "solver", "planner", "data", "model"])
def test_a_package_imports_none_of_its_modules(package):
    """Or a new worker's threads deadlock, when one unpickles a task and another an input from such a module."""
    code = (
        f"import sys, dsvm.{package}; assert not [name for name in sys.modules if name.startswith('dsvm.{package}.')]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
