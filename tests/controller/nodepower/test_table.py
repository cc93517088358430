"""The rules at the top of the table hold for any facts, and any record can be read safely."""

import json
from dataclasses import replace
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.api.driver import DriverSpec
from controller.api.profile import Timeouts
from controller.drivers.base import PowerStatus
from controller.nodepower.fields import with_power_fields
from controller.nodepower.identity import why_not_this_machine
from controller.nodepower.machine import read_machine
from controller.nodepower.record import Record, Step, parse_record
from controller.nodepower.steps.table import Facts, next_move, record_after
from policies.model.constraints import Taint
from policies.model.node import Node
from policies.model.wording import clock
from tests.support import manifests

NOW = 1_800_000_000.0
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
TEXTS = ("off_wanted", "on_wanted", "called_off", "objection", "driver_error", "overdue")
FLAGS = "uncordoned ready alive rebooted settled stopped stopped_late drained may_force".split()  # noqa: SIM905
FLAGS.append("driver_recovered")
any_facts = st.builds(
    Facts,
    powered=st.sampled_from([None, True, False]),
    **dict.fromkeys(TEXTS, st.sampled_from([None, None, "a {reason}" * 99])),
    **dict.fromkeys(FLAGS, st.sampled_from([False, False, True])),
)


def power_fields(raw):
    taints = (Taint("node.kubernetes.io/unreachable", "", "NoSchedule"),)
    return with_power_fields(Node("a", 8, 0, taints=taints), read_machine(raw))


def machine_with(record, **fields):
    return replace(read_machine(manifests.node("a")), record=record, **fields)


@seeded
@given(any_facts)
def test_only_a_drained_node_is_shut_down_and_only_with_consent_by_force(facts):
    for step in Step:
        move = next_move(step, facts)
        if move and move.edge.to is Step.STOPPING:
            assert step is Step.DRAINING and facts.drained and facts.ready
            assert not (
                facts.on_wanted or facts.objection or facts.driver_error or facts.uncordoned
            )
        if move and move.edge.to is Step.FORCING:
            assert step is Step.STOPPING and facts.may_force and facts.overdue


@seeded
@given(any_facts)
def test_no_step_outlasts_its_timeout_and_no_node_returns_from_a_boot_unheard(facts):
    for step in (Step.DRAINING, Step.STOPPING, Step.FORCING, Step.BOOTING):
        assert next_move(step, replace(facts, overdue="late"))
    for step in (Step.OFF, Step.BOOTING, Step.STUCK, Step.FORCING):
        move = next_move(step, replace(facts, alive=False))
        assert move is None or move.edge.to is not Step.ON


@seeded
@given(st.lists(any_facts, max_size=12), st.sampled_from(Step))
def test_any_walk_through_the_table_writes_records_that_read_back(walk, step):
    record = Record(step=step, cordoned=step is not Step.ON)
    for facts in walk:
        if move := next_move(record.step, facts):
            record = record_after(move, machine_with(record), Timeouts(), NOW)
            assert parse_record(record.annotation()) == record
            assert record.cordoned == (record.step is not Step.ON)
            if record.cause in ("DrainBlocked", "ShutdownFailed", "BootFailed"):
                assert NOW + 300 <= record.retry_at <= NOW + 32 * 300


def test_power_offs_older_than_a_day_are_forgotten():
    record = Record(step=Step.DRAINING, powered_off_at=(NOW - 86_401, NOW - 86_399))
    move = next_move(Step.DRAINING, Facts(ready=True, drained=True))
    after = record_after(move, machine_with(record), Timeouts(), NOW)
    assert after.powered_off_at == (NOW - 86_399, NOW)


def test_the_longest_timeouts_that_the_api_accepts_still_give_a_record():
    timeouts = Timeouts.model_validate({"backOff": "999999999d", "leaveOn": "999999999d"})
    for facts in (Facts(ready=True, objection="no"), Facts(uncordoned=True)):
        move = next_move(Step.DRAINING, facts)
        record = record_after(move, machine_with(Record(step=Step.DRAINING)), timeouts, NOW)
        assert record.retry_at > NOW


def test_a_record_of_version_1_keeps_its_meaning():
    stored = (
        '{"version":1,"step":"off","since":1800000000.0,"cause":"PoweredOff","cordoned":true,'
        '"retryAt":1800000300.0,"poweredOffAt":[1799999990.0],"devices":{"nvidia.com/gpu":2.0}}'
    )
    node = manifests.node("a", annotations={"wattshed.dev/power": stored}, unschedulable=True)
    fields = power_fields(node)
    assert (fields.state, fields.state_since, fields.unavailable) == ("off", NOW, None)
    assert (fields.retry_at, fields.powered_off_at) == (NOW + 300, (NOW - 10,))
    assert fields.extended == {"nvidia.com/gpu": 2}
    assert fields.taints == ()


@seeded
@given(
    st.dictionaries(
        st.sampled_from(["version", "step", "since", "retryAt", "poweredOffAt", "devices"]),
        st.floats() | st.sampled_from([*Step, None, [1e300], {"cpu": 1e9}, 2]),
    )
)
def test_whatever_a_kubelet_writes_there_gives_values_that_can_be_used(forged):
    annotations = {"wattshed.dev/power": json.dumps(forged)}
    fields = power_fields(manifests.node("a", annotations=annotations))
    for time in (fields.state_since, fields.retry_at, *fields.powered_off_at):
        assert clock(time, NOW).endswith("UTC")
    assert "cpu" not in fields.extended


OURS = "00112233-4455-6677-8899-aabbccddeeff"
BMC = {"type": "Redfish", "secretRef": {"name": "bmc"}, "addresses": {}}


@pytest.mark.parametrize(
    ("theirs", "twin", "refusal"),
    [
        (OURS.upper(), None, None),
        ("33221100-5544-7766-8899-aabbccddeeff", None, None),
        (str(UUID(bytes_le=bytes.fromhex("ffeeddccbbaa99887766554433221100"))), None, None),
        ("00112233-4455-6677-8899-aabbccddee00", None, "check the address"),
        (None, None, "its BMC reports no system UUID"),
        ("00000000-0000-0000-0000-000000000000", None, "its BMC reports no system UUID"),
        ("To Be Filled By O.E.M.", None, "its BMC reports no system UUID"),
        (OURS, "b", "b has the same system UUID"),
    ],
)
def test_identity_allows_for_byte_order_and_for_nothing_else(theirs, twin, refusal):
    machine, status = machine_with(Record(), system_uuid=OURS), PowerStatus(True, theirs)
    reason = why_not_this_machine(DriverSpec.model_validate(BMC), status, machine, twin)
    assert reason is None if refusal is None else refusal in reason
    trusting = DriverSpec.model_validate(BMC | {"skipIdentityCheck": True})
    assert why_not_this_machine(trusting, status, machine, twin) is None


@pytest.mark.parametrize("later", [0.1, -2], ids=["a quick shutdown", "a clock set back"])
def test_a_power_off_still_counts_against_the_day_after(later):
    began, stopping = NOW + 0.6, next_move(Step.DRAINING, Facts(ready=True, drained=True))
    record = record_after(stopping, machine_with(Record(step=Step.DRAINING)), Timeouts(), began)
    stopped = next_move(Step.STOPPING, Facts(stopped=True))
    record = record_after(stopped, machine_with(record), Timeouts(), began + later)
    assert (record.step, len(record.powered_off_at)) == (Step.OFF, 1)
