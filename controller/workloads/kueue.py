"""Wattshed's answers to Kueue: that its AdmissionCheck is active, and when a Workload may start."""

import time

from controller.background import contained
from controller.cache.kinds import ADMISSION_CHECKS, QUEUED_WORKLOADS
from controller.cache.pod.notes import Admitted
from controller.cache.related.kueue import PENDING, READY, Kueue, has_quota
from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.resources import Raw, key_of
from controller.kube.times import epoch_seconds, timestamp

# Kueue writes the same status, so a write can find that it has changed since it was read.
ATTEMPTS = 3


async def answer_kueue(api: Api, kueue: Kueue) -> None:
    """Mark Wattshed's checks Active, and let the Workloads that cannot be planned through."""
    for name in [name for name, check in kueue.checks.items() if not check.active]:
        with contained("kueue", name):
            await _activate(api, name)
    for key, (uid, why) in list(kueue.unplannable.items()):
        with contained("kueue", key):
            await set_check(api, kueue, key, uid, READY, f"admitted without a plan: {why}")


async def held_workloads(api: Api) -> tuple[Kueue, list[Raw]]:
    """Wattshed's checks and the Workloads that wait for one, as the API server has them now."""
    kueue = Kueue()
    for raw in await api.items(ADMISSION_CHECKS.path()):
        kueue.update(ADMISSION_CHECKS.kind, key_of(raw), raw)
    workloads = await api.items(QUEUED_WORKLOADS.path()) if kueue.checks else []
    return kueue, [raw for raw in workloads if kueue.holds(raw)]


async def set_check(api: Api, kueue: Kueue, key: str, uid: str, state: str, message: str) -> None:
    """Give a state to each of Wattshed's checks on a Workload that is still Pending."""
    for attempt in range(1, ATTEMPTS + 1):
        raw = await api.get(QUEUED_WORKLOADS.path(key))
        if raw["metadata"]["uid"] != uid or not has_quota(raw):
            raise UserError(f"Workload {key} no longer has quota")
        checks = raw["status"].get("admissionChecks") or []
        ours = [each for each in checks if each["name"] in kueue.checks]
        for check in (each for each in ours if each["state"] == PENDING):
            check["message"] = message
            if state == READY:
                check |= _ready(raw)
        try:
            await _write(api, QUEUED_WORKLOADS.path(key, "status"), raw, admissionChecks=checks)
        except ApiError as error:
            if not error.conflict or attempt == ATTEMPTS:
                raise
        else:
            return


def _ready(workload: Raw) -> Raw:
    """Its pods get a note, so that those which opt in themselves are not held a second time."""
    metadata = workload["metadata"]
    note = Admitted(workload=metadata["name"], at=epoch_seconds(metadata["creationTimestamp"]))
    updates = [
        {"name": each["name"], "annotations": note.written()}
        for each in workload["spec"]["podSets"]
    ]
    return {"state": READY, "lastTransitionTime": timestamp(time.time()), "podSetUpdates": updates}


async def _activate(api: Api, name: str) -> None:
    raw = await api.get(ADMISSION_CHECKS.path(name))
    conditions = (raw.get("status") or {}).get("conditions") or ()
    active = {
        "type": "Active",
        "status": "True",
        "reason": "Active",
        "message": "Wattshed admits each Workload at its planned time",
        "observedGeneration": raw["metadata"]["generation"],
        "lastTransitionTime": timestamp(time.time()),
    }
    others = [each for each in conditions if each["type"] != "Active"]
    await _write(api, ADMISSION_CHECKS.path(name, "status"), raw, conditions=[*others, active])


async def _write(api: Api, path: str, read: Raw, **status: list[Raw]) -> None:
    """A merge patch replaces a whole list, so it holds only for the version that was read."""
    version = read["metadata"]["resourceVersion"]
    await api.patch(path, {"metadata": {"resourceVersion": version}, "status": status})
