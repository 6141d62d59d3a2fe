"""How work is shared, planned as if on more cores than this machine has."""

import itertools

import pytest

from xruntime._native import JobPlan

MICROSECOND = 1e3


@pytest.mark.parametrize("cores", [1, 2, 3, 16, 64, 256])
def test_tasks_cover_the_work_once_and_none_is_empty(cores):
    for count, microseconds, warm in itertools.product([2, 7, 64, 1000, 10**9], [1, 6, 45, 900, 1e5], [False, True]):
        plan = JobPlan(count, microseconds * MICROSECOND, cores, warm)
        starts = [plan.start(task) for task in range(plan.tasks + 1)]
        assert (starts[0], starts[-1]) == (0, count)
        assert all(a < b for a, b in itertools.pairwise(starts))
        assert plan.threads <= min(cores, plan.tasks)


def test_a_share_must_be_longer_the_larger_the_team():
    times = [3, 10, 45, 200, 1000]
    plans = [JobPlan(10**6, time * MICROSECOND, 64, True) for time in times]
    shares = [time / plan.threads for time, plan in zip(times, plans, strict=True)]
    assert shares == sorted(shares)
    assert 12 <= plans[2].threads <= 32
    assert plans[-1].threads == 64


def test_a_job_is_worth_waking_for_before_its_shares_are_worth_balancing():
    plan = JobPlan(10**6, 600 * MICROSECOND, 64, False)
    assert (plan.wakes, plan.tasks, plan.shares_visited_by(5)) == (True, 64, [5])
    assert not JobPlan(10**6, 10 * MICROSECOND, 64, False).wakes


@pytest.mark.parametrize("cores", [2, 4, 16, 64, 256])
def test_balancing_costs_each_thread_a_bounded_number_of_visits(cores):
    plan = JobPlan(10**6, 1e5 * MICROSECOND, cores, False)
    for thread in range(cores):
        visited = plan.shares_visited_by(thread)
        assert visited[0] == thread
        assert 1 < len(set(visited)) == len(visited) <= 5


def test_the_caller_gets_more_of_a_short_job_since_it_starts_first():
    plan = JobPlan(1000, 6 * MICROSECOND, 2, False)
    assert 500 < plan.start(1) < 600
