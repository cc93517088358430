"""When a CronJob runs next, by the rules of Kubernetes' cron library."""

import re
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from controller.cache.pod.sharing import REMEMBERED
from controller.kube.times import duration

MAX_CHARACTERS = 512
RUNS_COMPARED = 32
SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_OWN_ZONE = re.compile(r"(?:CRON_)?TZ=(\S+)\s+")  # refused in new CronJobs, but older ones have it


@lru_cache(maxsize=REMEMBERED)
def next_run(schedule: str, zone: str | None, after: float) -> float:
    """The run that follows the one at `after`. If that cannot be told: at once."""
    if own := _OWN_ZONE.match(schedule):
        zone, schedule = own[1], schedule[own.end() :]
    if len(schedule) > MAX_CHARACTERS:
        return after
    try:
        if schedule.startswith("@every "):
            return after + duration(schedule.removeprefix("@every ").strip())
        expression = SHORTHANDS.get(schedule, schedule).replace("?", "*")
        if zone is not None:
            return _runs(expression, ZoneInfo(zone), after, 1)[0]
        # The controller manager's own zone applies. It is UTC if the run at `after` fits that.
        first, second = _runs(expression, UTC, after - 1, 2)
        if first == after:
            return second
        runs = _runs(expression, UTC, after, RUNS_COMPARED)
        return after + min(later - earlier for earlier, later in pairwise(runs))
    except (CronSimError, ValueError, LookupError, OSError):
        return after


def _runs(expression: str, zone: tzinfo, after: float, count: int) -> list[float]:
    """Unlike Debian's cron, Kubernetes reads `*/2` in a day field as a list like any other."""
    minute, hour, day, month, weekday = expression.split()
    day, weekday = day.replace("*/", "1-31/"), weekday.replace("*/", "0-6/")
    runs = CronSim(f"{minute} {hour} {day} {month} {weekday}", datetime.fromtimestamp(after, zone))
    return [run.timestamp() for run in islice(runs, count)]
