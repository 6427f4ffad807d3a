"""The plans that every rank works out alone: schedules and thread counts."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from mpinmf.parallel.schedule import consecutive_owners, schedule
from mpinmf.parallel.threads import share_of_cores
from mpinmf.runtime import cgroup


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30), st.integers(1, 12))
def test_no_rank_is_scheduled_over_2_3_times_its_fair_load(costs, ranks):
    plan = schedule(np.array(costs), consecutive_owners(np.array(costs), ranks), ranks, least_share=0)
    loads, shared = np.zeros(ranks), np.zeros(ranks)
    for cost, own in zip(costs, plan, strict=True):
        loads[own] += cost / len(own)
        shared[own] += len(own) > 1
    assert loads.sum() == pytest.approx(sum(costs))
    assert loads.max() <= 2.3 * sum(costs) / ranks
    assert shared.max() <= 1


def test_only_tasks_that_are_worth_it_are_shared():
    assert schedule(np.array([90.0, 5, 5]), np.arange(3), 4, least_share=1)[0] in (range(3), range(4))
    assert schedule(np.array([90.0, 5, 5]), np.array([2, 0, 0]), 4, 100) == [range(2, 3), range(1), range(1)]


@pytest.mark.parametrize(
    ("on_node", "quota", "launched", "threads"),
    [
        ([set(range(32))], np.inf, 1, 32),
        ([set(range(32))] * 3, np.inf, 3, 10),
        ([set(range(8)), set(range(8, 16))], np.inf, 2, 8),
        ([set(range(2))] * 24, np.inf, 24, 1),
        ([set(range(32))] * 2, 4.0, 2, 2),
        ([set(range(32))] * 2, np.inf, 8, 4),
    ],
    ids=["alone", "unbound", "bound", "oversubscribed", "container", "sub-communicator"],
)
def test_ranks_times_threads_stays_within_the_cores(monkeypatch, on_node, quota, launched, threads):
    monkeypatch.setattr("os.cpu_count", lambda: 32)
    assert share_of_cores(on_node[0], on_node, quota, launched) == threads


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "250000 100000",
                "job/step/cpu.max": "max 100000",
                "job/memory.max": "1000",
                "job/memory.stat": "anon 400\nfile 500",
            },
        ),
        (
            "4:cpu,cpuacct:/job\n3:memory:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "250000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "1000",
                "memory/job/memory.stat": "cache 500\ntotal_rss 400",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_control_group_limits_are_found(monkeypatch, tmp_path, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cgroup, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroup, "ROOT", tmp_path)
    assert cgroup.cpu_quota.__wrapped__() == 2.5
    assert cgroup.memory_headroom() == 600
