"""Gives back all that Wattshed took, from what is recorded on the pods and nodes themselves."""

from collections.abc import Callable

from controller.cache.pod.record import read_record
from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.lease import live_leader
from controller.kube.resources import PODS, key_of
from controller.kube.secrets import Secrets
from controller.nodepower.restore import NodesLeft, restore_nodes
from controller.workloads.restore import restore_pod
from policies.model.pod import Control
from policies.model.wording import count

Say = Callable[[str], object]


async def restore(api: Api, namespace: str, say: Say) -> None:
    """Raises UserError, after doing all that it can, if anything is left."""
    if leader := await live_leader(api, namespace):
        raise UserError(
            f"an operator is running ({leader}) and would undo this. Stop it first, "
            "or delete its envelopes, which gives everything back too"
        )
    restored, problems = await _restore_pods(api, say)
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
    else:
        say("Nothing to restore.")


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
