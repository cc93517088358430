import math

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from controller.cache.pod.record import read_record
from controller.workloads.shares import shares
from tests.controller.cache.objects import container, pod

NODE = 64_000


def resources_of(sizes, **options):
    containers = [
        container(f"c{number}", request and f"{request}m", limit and f"{limit}m", **options)
        for number, (request, limit) in enumerate(sizes)
    ]
    return read_record(pod(containers=containers)).resources


def shared_out(sizes, request, limit, **options):
    containers = shares(resources_of(sizes, **options), request, limit, NODE)
    return [(each.request, each.limit) for each in containers]


def test_containers_shrink_in_proportion():
    first, second = shared_out([(3000, 3000), (1000, 1000)], 2, 2, fixed_memory=True)
    assert abs(first[0] - 1500) <= 10 and first[0] + second[0] == 2000
    assert first[0] == first[1] and second[0] == second[1]


def test_a_container_that_requests_nothing_still_gets_a_limit_it_can_live_with():
    assert shared_out([(900, None), (0, None)], 0.5, 0.5) == [(490, 490), (10, 10)]


def test_a_burstable_pod_never_turns_guaranteed():
    assert shared_out([(1000, 2000)], 0.5, 0.5, fixed_memory=True) == [(500, 501)]


def test_a_request_alone_can_fall_without_a_limit_being_added():
    assert shared_out([(1000, None)], 0.3, math.inf) == [(300, None)]


SIZE = st.tuples(st.integers(0, 4000), st.none() | st.integers(10, 4000)).map(
    lambda drawn: (drawn[0], drawn[1] and max(drawn))
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(SIZE, min_size=1, max_size=4), st.data())
def test_totals_are_exact_and_no_container_exceeds_what_it_declared(sizes, data):
    resources = resources_of(sizes)
    least, most = 10 * len(sizes), round(min(resources.declared_limit, 32) * 1000) - 1
    assume(least <= most)
    limit = data.draw(st.integers(least, most))
    declared = sum(request for request, _ in sizes)
    request = data.draw(st.integers(min(least, declared), min(declared, limit)))
    containers = shares(resources, request / 1000, limit / 1000, NODE)
    assert sum(each.request for each in containers) == request
    assert sum(each.limit for each in containers) == limit
    for each, (_, declared_limit) in zip(containers, sizes, strict=True):
        assert max(each.request, 10) <= each.limit <= (declared_limit or math.inf)
