"""Requests to be on for a while: those of `wattshed wake`, and those of `nodePower.maxOff`."""

from collections import Counter
from collections.abc import Callable, Iterable

from controller.nodepower.marks import WakeRequest
from controller.nodepower.record import CLOCK_SKEW_SECONDS, LATEST, Step
from controller.nodepower.steps.managed import ManagedNode
from policies.model.reasons import Reason, Why

# Long enough for a kubelet to renew its certificates, and for its DaemonSets' pods to catch up.
CHECK_UP_SECONDS = 900.0


def requested(nodes: Iterable[ManagedNode], now: float) -> dict[str, Reason]:
    """The nodes whose request is in force, which in a batch is only when their turn has come."""
    asked = [(each, wake) for each in nodes if (wake := each.machine.marks.wake)]
    asked.sort(
        key=lambda item: (item[1].until is None, item[0].step is Step.OFF, item[0].node.name)
    )
    places: Counter[float] = Counter()
    needs = {}
    for managed, wake in asked:
        if wake.until is not None and now >= wake.until:
            continue
        if wake.batch is not None:
            if wake.until is None and places[wake.asked_at] >= wake.batch:
                continue
            places[wake.asked_at] += not _cannot_wake(managed, now)
        needs[managed.node.name] = _reason(wake, now)
    return needs


def next_request(
    managed: ManagedNode, has_turn: bool, max_off_seconds: Callable[[str], float], now: float
) -> WakeRequest | None:
    """The request that a node should carry now. Its time starts to run when the node is on."""
    wake, record = managed.machine.marks.wake, managed.machine.record
    if wake is None:
        if managed.step is not Step.OFF:
            return None
        longest = max_off_seconds(managed.node.name)
        if now - record.since < longest:
            return None
        return WakeRequest(seconds=min(CHECK_UP_SECONDS, longest), max_off=True)
    if wake.until is not None and now >= wake.until:
        return None
    starts = wake.until is None and has_turn and record.step is Step.ON
    misdated = wake.until is not None and wake.until > now + wake.seconds + CLOCK_SKEW_SECONDS
    if starts or misdated:
        return wake.model_copy(update={"until": min(round(now + wake.seconds, 1), LATEST)})
    return wake


def _cannot_wake(managed: ManagedNode, now: float) -> bool:
    """Such a node must not hold up the rest of its batch."""
    if managed.step is Step.ON:
        return False
    resting = managed.step is Step.OFF and now < managed.machine.record.retry_at
    return resting or managed.described().unavailable is not None


def _reason(wake: WakeRequest, now: float) -> Reason:
    cause = Why.OFF_TOO_LONG() if wake.max_off else Why.WAKE_ASKED()
    if wake.until is None:
        return cause
    return Why.NEEDED_UNTIL(cause=cause, until=wake.until, now=now)
