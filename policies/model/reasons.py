"""Every reason that a decision can have, and the words for each.

`Why.MIN_ON(count=2)` makes a Reason. Code compares its `why`, and people read its text.
"""

from enum import Enum, unique
from functools import cache
from string import Formatter
from typing import Any

from policies.model.wording import clock, cores, count, span


class Reason(str):
    """The words of an Event or a condition, which remember the `Why` that they came from."""

    __slots__ = ("why",)
    why: "Why"


@unique
class Why(Enum):
    """A template may format a fact as `cores`, `span`, `count NOUN`, or `clock` given `now`."""

    def __call__(self, **facts: object) -> Reason:
        """One that only frames another, given as `cause`, keeps the other's `why`."""
        if not facts:
            return _plain(self)
        cause = facts.get("cause")
        why = cause.why if isinstance(cause, Reason) else self
        words = [
            text + _worded(name, layout, facts) if name else text
            for text, name, layout in _parts(self.value)
        ]
        return _reason(why, "".join(words))

    @property
    def names_work(self) -> bool:
        """Whether its words name a tenant's object, which other tenants must not be shown."""
        return any(fact in self.value for fact in ("{pod}", "{job}", "{daemon_set}"))

    ABOUT = "{subject} {cause}"

    # A pod is held.
    HELD = "held {cause}"
    HELD_UNTIL = "held until {until:clock} {cause}"
    AND_DUE = "{cause}; due {due:clock}"
    NOT_BEFORE = "by its not-before annotation"
    UNPLANNED = "until it is planned"
    NO_NODE_YET = "for a node that it fits"
    RUNNING = "as it is running"
    AT_ONCE = "at once"
    RENEWABLE_POWER = "for renewable power"
    CLEANER_POWER = "for cleaner power"
    CHEAPER_POWER = "for cheaper power"
    CURTAILMENT_AHEAD = "to keep clear of a curtailment"
    KEEPS_PEAK = "to keep the month's peak down"
    EVEN_LOAD = "to even out the load"
    ROOM_ON_RUNNING_NODE = "at the latest, for room on a node that is already on"
    WIND_OR_ROOM = "as there is wind or room for it"
    WIND = "at the latest, for wind to carry its node"
    NODE_BOOT = "for a node to power on"
    QUIETER_TIME = "for a time at which it takes less from other work and nodes"
    BOOKED_BY_OTHERS = "for the power and the cores that are booked for other work until then"
    OLDER_JOB = "so as not to delay a job that has waited longer"
    NO_TIME_IN_PLAN = "as the plan has no time at which there are both power and a node for it"

    # A pod whose time has come finds no node.
    NO_NODE_FITS = "0/{total} nodes fit: {causes}"
    NODE_ASLEEP = "waiting for a node to power on"
    NO_IDLE_CORES = "waiting for a node with enough idle cores"
    NO_COOL_NODE = "waiting for a node that would stay under the temperature ceiling"
    ROOM_IS_KEPT = "waiting, as the only room is kept for a larger job that is more pressing"
    WOKEN_IN_VAIN = (
        "{nodes} came up unable to hold it, so no more nodes are woken for it for a day; wake one "
        "yourself or make the pod again once the cause is mended"
    )
    NO_POWER = "held because it would exceed the power envelope"
    POWER_WOULD_NOT_LAST = "held because it would exceed the power envelope before it ends"
    WOULD_RAISE_PEAK = "held while it has time to spare, as it would raise the month's peak"
    NO_NODE_WOKEN = "no node is woken for it, as that would exceed the power envelope"

    # A gang.
    GANG_GATHERS = "waiting for the other pods of its gang to be created"
    GANG_IS_SHORT = "waiting for the other pods of its gang to be created; it needs {size}"
    GANG_TOO_LARGE = "its gang has over {limit:,} pods, the most that Wattshed places together"
    WHOLE_GANG = "{cause}; the {pods} pods of its gang start together or not at all"
    WITH_ITS_GANG = "{cause}, with the rest of its gang"
    PART_OF_GANG = "the gang of {pod} starts and stops only as a whole"
    GANG_STALLED = "as the rest of its gang has found no place"
    GANG_DEADLOCKED = "as its gang and another each hold what the other needs"

    # A pod starts.
    BOUND = "{cause}; {node} is then {share:.0%} requested"
    RUN_NOW = "released by hand"
    WAIT_IS_OVER = "started after waiting"
    AS_PLANNED = "started as planned"
    NOTHING_TO_WAIT_FOR = "started at once, as waiting gains nothing"
    NO_DUE_DATE = "started at once, as it has no due date"
    SERVICE = "services start at once"
    BACKFILLED = "started early, in room on a node that is on anyway"
    PREEMPTED = "started with power that jobs with more time gave up"

    # A pod is resized, paused or moved.
    REQUEST_SET = "request {change} to {request:cores} {cause}; it declared {declared:cores}"
    THROTTLED = "throttled to {limit:cores} {cause}"
    LIMIT_RAISED = "its limit is raised to {limit:cores}, {cause}"
    RESTORED = "its CPU is restored"
    PAUSED = "paused {cause}; it resumes from its checkpoint"
    FORCED_OUT = "evicted as a last resort {cause}; it starts again afterwards"
    MOVED = "moved: {cause}"
    EXPECTED_USE = "for its expected use"
    PLANNED_SIZE = "for the plan"
    READ_BY_AUTOSCALER = "as an autoscaler reads it"
    NEEDS_MORE = "as it now needs more"
    LENDS_CORES = "to lend the cores that it is not using"
    POWER_RETURNED = "as power and cooling allow"
    OVER_ENVELOPE = "to keep the site within {watts:.0f} W"
    FOR_CURTAILMENT = "{cause} for the curtailment {name}"
    URGENT_WORK = "to free power for urgent work"
    PREEMPTING = "so that a more urgent job can start in time"
    OVER_CEILING = "as {node} is at {celsius:.0f} °C, over the ceiling of {ceiling:g} °C"
    PAST_BEST_LOAD = "as {node} is past its most efficient load"
    NODE_GOES_OFF = "so that {node} can be powered off"
    LOSES_NOTHING = "{cause}; it loses nothing by that"
    CAN_CATCH_UP = "{cause}; it has time to catch up"
    MAY_BE_LATE = "{cause}; it may miss its due date"
    LAST_RESORT = "{cause}; no job could give up enough"
    NODE_OVERLOADED = "{node} uses {share:.0%} of its CPU and cannot raise requests"
    NODE_FULL = "{node} has no room to give it back the CPU that it needs"
    EMPTYING_NODE = "moved to empty {node}, which is lightly used"

    # A node is capped.
    CAPPED = "it is capped at {watts:.0f} W {cause}"
    CAP_RAISED = "its cap is raised to {watts:.0f} W, {cause}"
    CAP_LIFTED = "its cap is lifted, {cause}"
    JOBS_LOSE_NOTHING = "{cause}; no due date is at risk"
    JOBS_CAN_CATCH_UP = "{cause}; its jobs have time to catch up"
    JOBS_MAY_BE_LATE = "{cause}; its jobs may miss their due dates"
    SLOWS_SERVICES = "{cause}; nodes without services could not give up enough"
    NODE_IS_DOWN = "as it is not running"
    JOB_COMES_FIRST = "as the due date of a job on it takes precedence"
    WORK_WOULD_STALL = "as its pods would hardly run"
    NO_CAP_CONSENT = "its NodePowerProfile has no powerCap"
    CAP_TOO_LOW = "it may not be capped under {watts:.0f} W"
    CANNOT_CAP = "it cannot be capped: {error}"

    # A node is woken.
    POD_IS_WAITING = "{pod} needs it and is waiting"
    POD_STARTS_SOON = "{pod} needs it and starts at {at:clock}"
    POD_IS_URGENT = "{pod} needs it and can wait no longer"
    POD_MUST_MOVE = "{pod} needs to move: {cause}"
    POD_IS_BOUND = "{pod} is bound to it"
    NO_ENVELOPE = "no PowerEnvelope in Enforce mode covers it"
    UNCORDONED = "it was uncordoned by hand"
    TURN_OF_JOBS = "it is the turn of {jobs:count waiting job}"
    BELOW_MIN_ON = "nodePower.minOn asks for one more node"
    BELOW_SPARE = "nodePower.spare asks for one more node"
    STANDS_IN = "it can make up nodePower.minOn on less power than {node}"
    OVER_THRESHOLD = (
        "{working} of the {on} nodes that are on have work, over the threshold of {at:.0%}"
    )

    # A node is needed for a while. All but the last three follow its name, or "it".
    ROLLOUT = "is needed for the rollout of DaemonSet {daemon_set}"
    HALTS_ROLLOUT = "has a pod of DaemonSet {daemon_set} that holds up its rollout"
    WAKE_ASKED = "is asked for by wattshed wake"
    OFF_TOO_LONG = "is due a check after nodePower.maxOff"
    HOLDS_REBOOT_LOCK = "holds the reboot lock of kured ({daemon_set})"
    BEING_UPGRADED = "is being upgraded by Job {job}"
    NEEDED_UNTIL = "{cause}, until {until:clock}"
    NEEDED_BUT = "it {need}, but {cause}"
    NO_POWER_TO_WAKE = "the envelope has no power to wake it"

    # A node is drained.
    MAKES_WAY = "it is empty, and {node} is waiting for its power"
    IDLE = "too little to do for {seconds:span}"
    LIGHTLY_USED = "lightly used, and other working nodes have room for its {pods:count pod}"
    EMPTY_AND_OVER = "it is empty and the site is over its power envelope"
    UNDER_THRESHOLD = (
        "{working} of the {on} nodes that are on have work, under the threshold of {at:.0%}"
    )

    # A node stays on.
    IDLE_TOO_BRIEFLY = "it goes off at {at:clock} unless it is needed"
    POD_ABOUT_TO_START = "a pod is about to start on it"
    MIN_ON = "nodePower.minOn keeps {count} on"
    SPARE = "nodePower.spare keeps {spare:count empty node} on"
    CYCLES_USED = "it has used its {cycles} power cycles of the last 24 hours"
    DRAIN_BUDGET = "the budget of {draining} draining at once is in use"
    LEFT_ON = "it is left on until {until:clock}"
    TAKES_REPLACEMENTS = "it takes the pods of nodes that go off before it"
    STARTING_UP = "it {cause}, unlike before it was off, and is left on until {until:clock}"
    NOWHERE_TO_GO = "{pod} has nowhere else to go"
    WITHIN_THRESHOLDS = "{working} of the {on} nodes that are on have work, within the thresholds"
    OTHERS_TOO_FULL = "the other working nodes have too little room for its pods"
    NO_WORKING_NODE = "{pod} would find no place on another working node"
    NO_TIME_TO_MOVE = "{pod} has no time to spare for a move"
    JOBS_ENDING = "its jobs are about to end"
    WOULD_CROWD = "its pods are predicted to crowd {node}"
    WOULD_OVERLOAD = "its pods are predicted to take another node over {share:.0%}"
    WOULD_BE_LATE = "a move would put the due date of {pod} at risk"
    WOULD_SAVE_NOTHING = "its pods are predicted to draw about as much on the other nodes"

    # A node is never powered off, or is out of use. Each follows its name, or "it".
    NO_PROFILE = "has no NodePowerProfile"
    NO_DRIVER = "has no driver in NodePowerProfile {profile}"
    NO_ADDRESS = "{problem} in NodePowerProfile {profile}"
    SHARED_ADDRESS = "has the same power address as {others}"
    TWO_PROFILES = "is selected by both NodePowerProfiles {profile} and {other}"
    RUNS_OPERATOR = "runs Wattshed"
    SERVES_STORAGE = "serves storage for {system}, going by {mark}"
    WOULD_BE_REMEDIATED = "belongs to a Cluster API Machine, which a health check may delete"
    CONTROL_PLANE = "is a control-plane node"
    ANNOTATED = "is annotated {key}"
    UNREADABLE_RECORD = "has a {key} annotation that this version cannot read"
    BEING_DELETED = "is being deleted"
    CORDONED = "is cordoned"
    NOT_READY = "is not Ready"
    STRANDED = "is off and {cause}"
    NEEDS_ATTENTION = "needs attention: {problem}"

    # A node that has booted does not match its template.
    STILL_TAINTED = "still has the taint {key}"
    NO_DEVICE = "has no {resource}"
    FEWER_DEVICES = "has {amount:g} of its {usual:g} {resource}"

    # A pod is not evicted. All but the last three follow its name.
    DO_NOT_EVICT = "is annotated {annotation}"
    NO_CONTROLLER = "has no controller to replace it"
    STAND_IN = "keeps room for a pod that Kueue is about to make"
    LOCAL_STORAGE = "has local storage"
    TOO_LARGE = "is too large for Wattshed to place again"
    EVICTION_FAILS_JOB = "belongs to a Job that would count an eviction as a failure"
    EVICTION_REFUSED = "could not be evicted: {error}"
    NOT_INTERRUPTIBLE = "is a running job that is not interruptible"
    TWO_BUDGETS = "is under two disruption budgets, so Kubernetes refuses to evict it"
    DISRUPTION_BUDGET = "disruption budget {budget} allows no eviction of {pod}"
    REPLICA_MISSING = "{pod} may leave only when all {wanted} replicas are Ready, not {serving}"
    REPLICA_LEAVING = "{pod} may leave only when the replica before it has gone"

    # The guard refuses an action.
    STALE = "the view of the cluster is stale"
    GONE = "{pod} is gone"
    OTHER_ENVELOPE = "{node} is not a node of this envelope"
    WRONG_STATE = "it is {state}"
    LEFT_OFF = "it is left alone until {until:clock}"
    BOOT_BUDGET = "{booting} nodes are booting already"
    NOT_OPTED_IN = "it has not opted in"
    ALREADY_BOUND = "it is already bound to {node}"
    NOT_RELEASED = "it is not released until {until:clock}"
    NOT_TAKING_PODS = "{node} is not taking pods"
    DOES_NOT_FIT = "it does not fit {node}: {causes}"
    TOO_HOT = "{node} would be over the temperature ceiling"
    NO_HEADROOM = "it would add {watts:.0f} W, and the envelope has {headroom:.0f} W left"
    NO_CONSENT = "it has not consented to resizing"
    OUT_OF_BOUNDS = (
        "it may have a request of {request:cores} and a limit of {limit:cores}, going by min-cpu, "
        "what it declared, its QoS class, its autoscaler and earlier refusals"
    )
    NO_ROOM_TO_GROW = "{node} has no room for the larger request"
    NOT_RUNNING = "it is not running"
    DAEMON = "it belongs to its node"

    # A job will be late.
    DUE_BUT = "due {due:clock}, but {cause}"
    STILL_RUNNING = "it is still running"
    NOT_STARTED = "it has not started"
    TOO_LONG = "it needs another {seconds:span} even at full speed"
    WAVES_TOO_LONG = "its Job needs another {seconds:span} for its {waves} waves even at full speed"
    TOO_SLOW = "there is power for only {limit:cores}"
    CAPPED_TOO_LOW = "the power cap of {node} leaves it {speed:.0%} of its speed"
    NO_ROOM_IN_TIME = "the plan has no room for it before then"
    ROOM_TOO_LATE = "there is no room for it until {at:clock}"
    POWER_TOO_LATE = "the power there is lets it end only at {at:clock}"

    # The draw stays over the envelope.
    STILL_STOPPING = (
        "{excess:.0f} W over the {allowed:.0f} W allowed, until paused jobs and empty nodes have "
        "stopped"
    )
    CANNOT_SHED = "{excess:.0f} W over the {allowed:.0f} W allowed: {obstacles}"
    CPU_IN_PODS = "{cpu:cores} in {pods:count pod} {cause}"
    AT_MIN_CPU = "at or below min-cpu"
    REQUEST_IS_READ = "whose request an autoscaler reads"
    DUE_DATE_FIRST = "whose due date takes precedence"
    RIGID = "that may be neither resized nor paused"
    RESIZE_REFUSED = "whose resize was refused ({error})"
    RESIZE_STUCK = "whose kubelet has not carried out a resize"
    IDLE_WATTS = "{watts:.0f} W idle with {nodes:count node} on"
    AT_LOWEST_CAP = "{nodes:count node} capped as far as allowed"
    CAPS_REFUSED = "{nodes:count node} that cannot be capped, such as {node}"
    NODES_BOOTING = "{nodes:count node} booting"
    SEE_EXPLAIN = "wattshed explain node/{node} says"
    EMPTY_BUT_ON = "{node} is empty but stays on, as {cause}"


def _reason(why: Why, text: str) -> Reason:
    reason = Reason(text)
    reason.why = why
    return reason


@cache
def _plain(why: Why) -> Reason:
    """One object for each, since every pod may hold one."""
    return _reason(why, why.value)


@cache
def _parts(template: str) -> list[tuple[str, str | None, str]]:
    """Each piece of text, with the name and the format of the fact that follows it."""
    return [(text, name, layout or "") for text, name, layout, _ in Formatter().parse(template)]


def _worded(name: str, layout: str, facts: dict[str, Any]) -> str:
    match layout.split(" ", 1):
        case ["cores"]:
            return cores(facts[name])
        case ["span"]:
            return span(facts[name])
        case ["clock"]:
            return clock(facts[name], facts.get("now", 0.0))
        case ["count", noun]:
            return count(facts[name], noun)
    return format(facts[name], layout)
