"""Naming a failing driver as the reason why a pod gets no node."""

from controller.kube.client import Api
from controller.kube.resources import PROFILES, key_of
from controller.nodepower.assignment import CANNOT_POWER_ON
from policies.model.actions import Wait
from wattshed.inspection.explain.explanation import Commands, Explanation, Remedy
from wattshed.inspection.objects import if_allowed

LACKS_A_NODE = (Wait.NODE, Wait.UNSCHEDULABLE, "WithAnotherScheduler")


async def name_failing_drivers(api: Api, told: Explanation, commands: Commands) -> None:
    if told.state not in LACKS_A_NODE:
        return
    failures = [
        f"Nodes of NodePowerProfile {key_of(profile)} stay off, as {condition['message']}."
        for profile in await if_allowed(api.items(PROFILES.path()), [])
        for condition in (profile.get("status") or {}).get("conditions") or ()
        if condition["reason"] == CANNOT_POWER_ON
    ]
    if failures:
        told.why += failures
        told.lasts("a node has room for it, such as one that is woken once the driver works again.")
        check = commands.wattshed("status", "--check")
        told.remedies = [Remedy(text="Test the driver:", command=check)]
