"""Ways to change a scenario, to see what `adaptive` depends on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from policies.model.arrays import Floats
from policies.model.envelope import Objective
from simulator.scenario.model import Scenario, rows_at

Variant = Callable[[Scenario], Scenario]


def _forecast(change: Callable[[Floats, Floats], Floats | None]) -> Variant:
    def changed(scenario: Scenario) -> Scenario:
        supply = scenario.supply
        if supply.forecast_watts is None:
            return scenario
        watts = change(supply.times_s, supply.forecast_watts)
        return replace(scenario, supply=replace(supply, forecast_watts=watts))

    return changed


def _no_consent(scenario: Scenario) -> Scenario:
    return replace(
        scenario,
        jobs=tuple(replace(job, min_cpu=None) for job in scenario.jobs),
        services=tuple(replace(service, min_cpu=None) for service in scenario.services),
    )


def _grid_only(objective: Objective) -> Variant:
    """No renewable power. The carbon forecast is the same hour of the day before."""

    def changed(scenario: Scenario) -> Scenario:
        supply = scenario.supply
        times, carbon = supply.times_s, supply.carbon_g_per_kwh
        supply = replace(
            supply,
            renewable_watts=np.zeros(len(times)),
            forecast_watts=None,
            forecast_carbon_g_per_kwh=(
                None if carbon is None else carbon[rows_at(times, times - 86_400)]
            ),
        )
        return replace(scenario, supply=supply, battery=None, objective=objective)

    return changed


FORECASTS: dict[str, Variant] = {
    "30% too high": _forecast(lambda _, watts: watts * 1.3),
    "30% too low": _forecast(lambda _, watts: watts * 0.7),
    "2 hours late": _forecast(lambda times, watts: watts[rows_at(times, times - 7200)]),
    "absent": _forecast(lambda *_: None),
}
OBJECTIVES: dict[str, Variant] = {
    "least grid energy": _grid_only(Objective.GRID_ENERGY),
    "least carbon": _grid_only(Objective.CARBON),
}
NO_CONSENT = "no pod consents to resizing"
VARIANTS: dict[str, Variant] = {**FORECASTS, **OBJECTIVES, NO_CONSENT: _no_consent}
