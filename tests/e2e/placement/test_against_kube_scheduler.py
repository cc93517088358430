"""A sample of `python -m benchmarks.differential`."""

import pytest

from tests.e2e.placement.comparison import compare, still_cluster


@pytest.mark.needs_kubernetes(34, "pod-level resources")
def test_both_schedulers_accept_the_same_nodes():
    with still_cluster() as cluster:
        cases = compare(cluster, seed=0)
    assert [case for case in cases if not case.agrees] == []
    assert {min(len(case.chosen), 2) for case in cases} == {0, 1, 2}  # none, a pod, and replicas
