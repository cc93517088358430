"""Gangs, and runs that a hold could lose: to a Job's deadline, or to a CronJob's next run."""

from itertools import count

from benchmarks.chaos.observer.units import LOST_AFTER
from benchmarks.chaos.workload import GATED, IGNORE_DISRUPTION, MAIN
from tests.support import manifests

EVERY_CHANGES = 6
DEADLINE_SECONDS, WAVE_SECONDS, RUN_SECONDS = 30, 2, 20


class Units:
    def __init__(self, cluster, random):
        self._cluster, self._random, self._changes = cluster, random, count()
        notes = {"due": "1h", "duration": f"{RUN_SECONDS}s"}
        run = self._job("minutely", {}, 60 - RUN_SECONDS, wattshed=notes, truth={"duration": "2s"})
        spec = {"schedule": "* * * * *", "concurrencyPolicy": "Replace"}
        cluster.add(
            run | {"kind": "CronJob", "spec": spec | {"jobTemplate": {"spec": run["spec"]}}}
        )

    def change(self):
        number, turn = divmod(next(self._changes), EVERY_CHANGES)
        if not turn:
            self._cluster.add(
                self._with_deadline(number) if number % 3 == 2 else self._gang(number)
            )

    def _gang(self, number):
        random = self._random
        where = random.choice([MAIN, MAIN, GATED])
        pods = random.randint(2, 3 if where is GATED else 4)
        notes = {"gang": "true", "duration": f"{random.randint(4, 10)}s", "due": "60s"}
        notes["interruptible"] = random.choice(["true", "false"])
        spec = {"completions": pods, "parallelism": pods, "ttlSecondsAfterFinished": 2}
        spec["podFailurePolicy"] = IGNORE_DISRUPTION
        return manifests.job(f"gang-{number}", 2, wattshed=notes, job_spec=spec, **where)

    def _with_deadline(self, number):
        spec = {"completions": 4, "parallelism": 2, "activeDeadlineSeconds": DEADLINE_SECONDS}
        notes = {"due": "1h", "duration": f"{WAVE_SECONDS}s"}
        return self._job(f"fatal-{number}", spec, DEADLINE_SECONDS - WAVE_SECONDS, wattshed=notes)

    def _job(self, name, spec, lost_after, **more):
        spec, annotations = spec | {"ttlSecondsAfterFinished": 2}, {LOST_AFTER: str(lost_after)}
        return manifests.job(name, job_spec=spec, annotations=annotations, **more, **MAIN)
