"""Whose a node's draw is."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.status.shares import namespace_shares
from policies.model.node import NO_PROFILE, DevicePower, NodeState, PowerProfile
from policies.model.snapshot import Readings
from policies.power.ledger import Ledger
from tests.policies.sites import PROFILE, node, service, site

GPU = "nvidia.com/gpu"
WITH_GPUS = PowerProfile(watts=(100, 260), devices=(DevicePower(GPU, 20, 300),))


def pod(namespace, cpu, node="n", **fields):
    return service(f"{namespace}/p", cpu, namespace=namespace, node=node, **fields)


def watts_of(snapshot, **readings):
    snapshot = replace(snapshot, readings=Readings(**readings))
    drawn = Ledger(snapshot).drawn_watts
    return {name: share.drawn * drawn for name, share in namespace_shares(snapshot).items()}


def gpu_site(profile=WITH_GPUS):
    pods = [pod("ml", 1, extended={GPU: 4}), pod("bio", 7)]
    return site(pods, [node("n", profile=profile, extended={GPU: 6})])


def test_a_pod_has_its_gpus_its_cores_and_its_part_of_the_draw_at_rest():
    # A core adds 10 W, and holding it a sixteenth of 100 W. Two GPUs and eight cores are free.
    expected = {"ml": 1200 + 16.25, "bio": 7 * 16.25, "(idle)": 40 + 50}
    assert watts_of(gpu_site()) == pytest.approx(expected)


def test_meters_give_the_whole_and_the_gpus_part_of_it():
    halved = watts_of(gpu_site(), node_watts={"n": 710})
    assert halved == pytest.approx({"ml": 608.125, "bio": 56.875, "(idle)": 45})
    meters = {"node_watts": {"n": 800}, "gpu_watts": {"n": 620}}
    expected = {"ml": 600 + 16.25, "bio": 7 * 16.25, "(idle)": 20 + 50}
    assert watts_of(gpu_site(), **meters) == pytest.approx(expected)
    expected = {"ml": 620 + 180 / 16, "bio": 180 * 7 / 16, "(idle)": 90}
    assert watts_of(gpu_site(NO_PROFILE), **meters) == pytest.approx(expected)


def test_an_empty_node_is_not_billed_to_its_daemon():
    found = watts_of(site([pod("kube-system", 0.16, "n0")]))
    assert found == pytest.approx({"kube-system": 2.6, "(idle)": 99})


def test_only_what_meters_reported_is_measured():
    snapshot = site([pod("a", 16, "n0"), pod("b", 16, "n1")], nodes=2)
    shares = namespace_shares(replace(snapshot, readings=Readings(node_watts={"n0": 780})))
    assert shares == {"a": (0.75, 0.75), "b": (0.25, 0.0)}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    pods=st.lists(st.tuples(st.integers(0, 20), st.integers(0, 3)), max_size=4),
    profile=st.sampled_from([PROFILE, WITH_GPUS, NO_PROFILE, PowerProfile(watts=(0, 90))]),
    state=st.sampled_from(NodeState),
    meters=st.tuples(st.integers(1, 2000), st.none() | st.integers(0, 3000)),
)
def test_the_shares_make_up_the_whole(pods, profile, state, meters):
    running = [
        pod(f"team-{index}", cpu, extended={GPU: gpus}) for index, (cpu, gpus) in enumerate(pods)
    ]
    snapshot = site(running, [node("n", profile=profile, state=state, extended={GPU: 4})])
    gpu_watts = {} if meters[1] is None else {"n": meters[1]}
    found = watts_of(snapshot, node_watts={"n": meters[0]}, gpu_watts=gpu_watts)
    assert sum(found.values()) == pytest.approx(meters[0])
