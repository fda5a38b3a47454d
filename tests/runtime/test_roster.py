"""The roster on made-up reports, one each second."""

import math

import pytest

from dsvm import RunError
from dsvm.runtime.roster import Roster


def report(last_seen, status="running", executing=0):
    metrics = {"task_counts": {"executing": executing}}
    return {"nthreads": 1, "memory_limit": 1e9, "last_seen": last_seen, "status": status, "metrics": metrics}


def watch(reports, seconds, deadline=math.inf):
    roster = Roster(deadline)
    for now in range(seconds):
        roster.update(reports(now), now)
    return roster


@pytest.mark.parametrize("idler", [lambda now: report(0), lambda now: report(now, "paused")])
def test_a_frozen_or_paused_worker_is_avoided_until_it_recovers(idler):
    def reports(now):
        return {"good": report(now), "bad": idler(now) if now < 100 else report(now)}

    assert watch(reports, 5).allowed is None
    assert watch(reports, 100).allowed == ["good"]
    assert watch(reports, 101).allowed is None


def test_a_paused_worker_that_still_runs_a_task_counts():
    assert list(watch(lambda now: {"full": report(now, "paused", executing=1)}, 200).working) == ["full"]


@pytest.mark.parametrize(
    ("idler", "cause"), [(lambda now: report(0), "stopped answering"), (lambda now: report(now, "paused"), "memory")]
)
def test_a_cluster_of_such_workers_alone_is_an_error(idler, cause):
    watch(lambda now: {"only": idler(now)}, 30)
    with pytest.raises(RunError, match=f"only.*{cause}"):
        watch(lambda now: {"only": idler(now)}, 40)


def test_workers_are_waited_for_until_max_time():
    watch(lambda now: {}, 1000)
    with pytest.raises(RunError, match="max_time"):
        watch(lambda now: {}, 25, deadline=20)


def test_a_driver_that_slept_blames_no_worker():
    roster = watch(lambda now: {"one": report(0)}, 2)
    roster.update({"one": report(0)}, 10_000)
    assert roster.working


def test_tasks_are_submitted_again_only_if_every_worker_was_replaced():
    assert watch(lambda now: {"stays": report(now), f"changes{now}": report(now)}, 5).epoch == 0
    assert watch(lambda now: {} if now == 2 else {f"worker{now > 2}": report(now)}, 5).epoch == 1
