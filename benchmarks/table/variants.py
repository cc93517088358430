"""Ways to change a scenario, to see what `adaptive` depends on."""

from collections.abc import Callable
from dataclasses import replace

from policies.model.arrays import Floats
from simulator.scenario.model import Scenario, Supply, Usage

Variant = Callable[[Scenario], Scenario]

NEW_USER = "new user"
DEFAULT_DUE_SECONDS, DEFAULT_MIN_CPU = 24 * 3600.0, 0.25


def _forecast(change: Callable[[Supply, Floats], Floats | None]) -> Variant:
    def changed(scenario: Scenario) -> Scenario:
        supply = scenario.supply
        if supply.forecast_watts is None:
            return scenario
        watts = change(supply, supply.forecast_watts)
        return replace(scenario, supply=replace(supply, forecast_watts=watts))

    return changed


def _new_user(scenario: Scenario) -> Scenario:
    """Only a default due date and CPU floor, and no history. Without an estimate a policy sees no
    phases either. No job is due after the end, so that none can be left undone."""
    jobs = tuple(
        replace(
            job,
            due_s=min(job.submit_s + DEFAULT_DUE_SECONDS, scenario.end_s),
            estimate_s=None,
            min_cpu=DEFAULT_MIN_CPU * job.cpu,
            interruptible=False,
        )
        for job in scenario.jobs_to_run()
    )
    services = tuple(replace(it, min_cpu=DEFAULT_MIN_CPU * it.cpu) for it in scenario.services)
    if usage := scenario.usage:
        usage = Usage(usage.times_s[usage.times_s >= 0], usage.cores[usage.times_s >= 0])
    return replace(scenario, jobs=jobs, services=services, usage=usage)


FORECASTS: dict[str, Variant] = {
    "the true supply": _forecast(lambda supply, _: supply.renewable_watts),
    "30% too high": _forecast(lambda _, watts: watts * 1.3),
    "30% too low": _forecast(lambda _, watts: watts * 0.7),
    "absent": _forecast(lambda *_: None),
}
VARIANTS: dict[str, Variant] = {**FORECASTS, NEW_USER: _new_user}
