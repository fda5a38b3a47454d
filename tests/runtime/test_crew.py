import os
import signal
import threading
import time

import numpy as np
import pytest
from clusters import local_client

from dsvm.runtime.choice import open_executor
from dsvm.runtime.executor import Errand
from dsvm.runtime.parcels import Derived, Input, Packer, Unpacker
from dsvm.runtime.tasks import task
from dsvm.threads import team

LONG = 1000  # seconds of work, which get every worker's help


def with_helper(body):
    def work(crew, mailbox):  # nested functions travel by value
        while not crew.idle_helpers:
            time.sleep(0.01)
        return body(crew, mailbox)

    return work


def delegate(client, body, **options):
    with open_executor(client) as executor:
        return executor.delegate(Errand("test", lambda: with_helper(body), LONG, **options))


def test_recipes_and_constants_travel_once_and_inputs_never():
    large = np.ones(10_000)
    packer, known = Packer(), {}
    packer.add_constant(large)
    derived = Derived(task("", np.add, large, np.full(10_000, 2.0)).call)
    unpacker = Unpacker([Input(0, 5.0)])

    def total(a, b, c):
        return a.get().sum() + b.sum() + c.get()

    call = task("", total, derived, large, Input(0, np.zeros(10_000))).call
    first, second = (packer.request([call], known, 1) for _ in range(2))
    assert len(first.recipes) == 2 and not second.recipes and len(second.calls[0]) < 2000
    assert [unpacker.calls(request)[0]() for request in (first, second)] == [40_005] * 2
    del derived, call
    assert len(packer.request([], known, 1).forgotten) == 1


@pytest.mark.parametrize("processes", [True, False])
def test_helpers_share_the_tasks_and_news_arrives_in_order(processes, client):
    def body(crew, mailbox):
        for i in range(3):
            mailbox.add(i)
            time.sleep(0.1)
        return crew.run(
            [task("nap", lambda i: (time.sleep(0.05), i, threading.get_native_id())[1:], i) for i in range(6)]
        )

    heard = []
    if processes:
        results = delegate(client, body, hear=heard.append, is_watched=True)
    else:
        with local_client(processes=False, protocol="inproc://", host=None) as own:
            results = delegate(own, body, hear=heard.append, is_watched=True)
    assert [i for i, _ in results] == [*range(6)] and len({thread for _, thread in results}) == 2
    assert heard == [0, 1, 2]


def test_a_helpers_error_reaches_the_driver(client):
    with pytest.raises(ZeroDivisionError):
        delegate(client, lambda crew, _: crew.run([task("divide", lambda i: 1 / i, i) for i in (1, 0)]))


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP])
def test_the_lead_does_what_a_lost_helper_has_left(harm, monkeypatch):
    def body(crew, _):
        lead = os.getpid()
        return lead, crew.run(
            [task("harm", lambda: os.getpid() == lead or os.kill(os.getpid(), harm) or time.sleep(1))] * 2
        )

    monkeypatch.setattr("dsvm.planner.machines.IDLE_SECONDS", 2)
    monkeypatch.setattr("dsvm.planner.machines.TTL_SHARE", 0)
    with local_client() as client:
        pids = set(client.run(os.getpid).values())
        lead, results = delegate(client, body)
        if harm == signal.SIGSTOP:
            os.kill((pids - {lead}).pop(), signal.SIGCONT)
    assert lead in pids and results == [True, True]


def test_a_helper_makes_way_for_other_tasks_and_comes_back(client, tmp_path):
    def body(crew, mailbox):
        mailbox.add(os.getpid())
        while not (tmp_path / "ran").exists():
            time.sleep(0.01)
        while len(set(crew.run([task("pid", lambda: (time.sleep(0.02), os.getpid()))] * 2))) < 2:
            pass
        return True

    def intrude(lead):
        [other] = [address for address, pid in client.run(os.getpid).items() if pid != lead]
        client.submit((tmp_path / "ran").touch, workers=[other], pure=False).result(20)

    assert delegate(client, body, hear=intrude, is_watched=True)


def test_an_interrupted_driver_stops_the_lead_and_gets_its_last_news(client):
    def body(_, mailbox):
        mailbox.add("first")
        try:
            while True:
                time.sleep(0.01)
                team().check()
        finally:
            mailbox.add("last")

    def hear(news):
        heard.append(news)
        if news == "first":
            raise KeyboardInterrupt

    heard = []
    with pytest.raises(KeyboardInterrupt):
        delegate(client, body, hear=hear, is_watched=True)
    assert heard == ["first", "last"]
    assert client.gather(client.map(abs, [-1, -2], pure=False)) == [1, 2]
