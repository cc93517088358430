"""What Wattshed holds is let go when no envelope is enforced, and by a restore."""

from unittest.mock import AsyncMock, Mock

import pytest

from controller.cache.kinds import ADMISSION_CHECKS, QUEUED_WORKLOADS
from controller.cache.pod.notes import GATE, GATED_BY
from controller.kube.client import ApiError
from controller.operator import restore
from controller.workloads.admission.releasing import release_unselected
from controller.workloads.gating import WITHOUT_GATE
from policies.model.actions import Wait
from tests.controller.cache.objects import job, pod, policy, reader_of, space
from tests.support import kueue


@pytest.mark.parametrize(
    ("cause", "enforcing", "lifted"),
    [
        (Wait.GANG, False, True),
        (Wait.UNSCHEDULABLE, False, True),
        (Wait.RELEASE, False, False),
        (Wait.GANG, True, False),
    ],
)
async def test_with_no_envelope_in_force_only_not_before_keeps_a_policys_gate(
    cause, enforcing, lifted
):
    gated = {"schedulingGates": [{"name": GATE}], "annotations": {GATED_BY: "policy"}}
    held = pod(owner="Job/j", schedulerName="default-scheduler", **gated)
    reader, api = reader_of(space(), job(), policy(), held), AsyncMock()
    reader.assume_waiting("default/p", cause.value, "")
    await release_unselected(api, Mock(), reader, enforcing)
    specs = [call.args[1].get("spec") for call in api.patch.call_args_list]
    assert (WITHOUT_GATE in specs) == lifted


def queued(name, states):
    raw = kueue.workload(name) | {"status": kueue.reserved(name, states=states)}
    raw["metadata"] |= {"uid": name, "resourceVersion": "1", "creationTimestamp": kueue.SINCE}
    return raw


async def test_a_restore_passes_wattsheds_pending_checks_and_no_others():
    checks = [kueue.check(), kueue.check("other", "example.com/other")]
    for check in checks:
        check["metadata"]["uid"] = "u"
    held = queued("held", {"wattshed": "Pending", "other": "Pending"})
    workloads = [held, queued("passed", {"wattshed": "Ready", "other": "Pending"})]
    api, said = AsyncMock(), []
    api.items.side_effect = {
        ADMISSION_CHECKS.path(): checks,
        QUEUED_WORKLOADS.path(): workloads,
    }.get
    api.get.return_value = held
    assert await restore._admit_workloads(api, said.append) == (1, [])
    ((path, body),) = (call.args for call in api.patch.call_args_list)
    assert path == QUEUED_WORKLOADS.path("default/held", "status")
    assert [each["state"] for each in body["status"]["admissionChecks"]] == ["Ready", "Pending"]
    assert "AdmissionCheck wattshed" in said[-1]


@pytest.mark.parametrize(("status", "problems"), [(404, 0), (403, 0), (500, 1)])
async def test_a_restore_needs_no_kueue(status, problems):
    api = AsyncMock()
    api.items.side_effect = ApiError(status, "refused")
    assert len((await restore._admit_workloads(api, print))[1]) == problems
