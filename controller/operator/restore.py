"""Gives back all that Wattshed took, from what is recorded on the pods and nodes themselves."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

from controller.cache.pod.record import read_record
from controller.cache.related.kueue import READY
from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.lease import Election, live_leader
from controller.kube.resources import PODS, key_of
from controller.kube.secrets import Secrets
from controller.nodepower.restore import NodesLeft, restore_nodes
from controller.workloads.admission.registration import withdraw
from controller.workloads.kueue import held_workloads, set_check
from controller.workloads.restore import restore_pod
from policies.model.pod import Control
from policies.model.wording import count

Say = Callable[[str], object]

LEASE_SECONDS = 15
HOLDER_PREFIX = "restore_"
WAITING = "{} holds the Lease; waiting to see whether it still runs."


async def restore(api: Api, namespace: str, say: Say) -> None:
    """Restore while holding the Lease, so that an operator that starts meanwhile stands by.

    Raises UserError, after doing all that it can, if anything is left.
    """
    election = Election(api, namespace, LEASE_SECONDS, HOLDER_PREFIX)
    await _take_lease(election, api, namespace, say)
    if not election.leading():
        await _restore_all(api, namespace, say)
        return
    api.may_write = election.leading
    work = asyncio.create_task(_restore_all(api, namespace, say))
    renewing = asyncio.create_task(election.hold())
    try:
        await asyncio.wait([work, renewing], return_when=asyncio.FIRST_COMPLETED)
        if not work.done():
            raise UserError("an operator has taken the Lease. Stop it, and run this again")
        work.result()
    finally:
        work.cancel()
        renewing.cancel()
        await asyncio.wait([work, renewing])
        await election.resign()


async def _take_lease(election: Election, api: Api, namespace: str, say: Say) -> None:
    """Raises UserError if it is in use. Returns without it only where it cannot be written."""
    try:
        rival = await election.win_if_abandoned(lambda holder: say(WAITING.format(holder)))
    except ApiError as error:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            raise
        rival = await live_leader(api, namespace)
        # After an uninstall the namespace is gone, and there is no operator to keep out.
        if not (rival or error.not_found):
            say(f"Going on without the Lease, so start no operator meanwhile: {error}")
    if rival and rival.startswith(HOLDER_PREFIX):
        raise UserError(f"another restore is running ({rival})")
    if rival:
        raise UserError(
            f"an operator is running ({rival}) and would undo this. Stop it first, "
            "or delete its envelopes, which gives everything back too"
        )


async def _restore_all(api: Api, namespace: str, say: Say) -> None:
    problems = await _withdraw_webhook(api, say)  # first, or a standby would gate more pods
    try:
        restored, pod_problems = await _restore_pods(api, say)
    except ApiError as error:  # the nodes matter more
        restored, pod_problems = 0, [f"the pods cannot be listed: {error}"]
    admitted, kueue_problems = await _admit_workloads(api, say)
    problems += pod_problems + kueue_problems
    try:
        nodes = await restore_nodes(api, Secrets(api, namespace), progress=say)
    except NodesLeft as left:
        nodes = left.done
        problems += left.problems
    for line in nodes:
        say(line)
    if problems:
        raise UserError(f"not everything was restored: {'; '.join(problems)}")
    if restored or nodes:
        say(f"Restored {count(restored, 'pod')} and {count(len(nodes), 'node')}.")
    elif not admitted:
        say("Nothing to restore.")


async def _withdraw_webhook(api: Api, say: Say) -> list[str]:
    try:
        if await withdraw(api):
            say("Withdrew the admission webhook.")
    except ApiError as error:
        # Where the webhook is not installed, the operator's own account may not look for it.
        if error.status != HTTPStatus.FORBIDDEN:
            return [f"the admission webhook: {error}"]
    return []


async def _admit_workloads(api: Api, say: Say) -> tuple[int, list[str]]:
    try:
        kueue, held = await held_workloads(api)
    except ApiError as error:
        # Kueue is not installed, or the account dates from before Wattshed knew of it.
        if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            return 0, []
        return 0, [f"Kueue's Workloads cannot be listed: {error}"]
    admitted, problems = 0, []
    for raw in held:
        key = key_of(raw)
        try:
            await set_check(api, kueue, key, raw["metadata"]["uid"], READY, "released by a restore")
        except UserError as error:
            if not (isinstance(error, ApiError) and error.not_found):
                problems.append(f"Workload {key}: {error}")
        else:
            say(f"Workload {key}: passed its admission check")
            admitted += 1
    for name in kueue.checks:
        say(f"Take the AdmissionCheck {name} out of its ClusterQueues, or later Workloads wait.")
    return admitted, problems


async def _restore_pods(api: Api, say: Say) -> tuple[int, list[str]]:
    restored, problems, unscheduled = 0, [], 0
    async for page in api.pages(PODS.path()):
        for raw in page["items"] or ():
            key, record = key_of(raw), read_record(raw)
            unscheduled += record.control is Control.BIND and not (record.node or record.outcome)
            try:
                if undone := await restore_pod(api, raw):
                    say(f"pod {key}: {' and '.join(undone)}")
                    restored += 1
            except UserError as error:
                if not (isinstance(error, ApiError) and error.not_found):
                    problems.append(f"pod {key}: {error}")
    if unscheduled:
        say(
            f"{count(unscheduled, 'pod')} with schedulerName: wattshed will stay pending, since "
            "a pod's scheduler cannot be changed. Remove that line from the workloads."
        )
    return restored, problems
