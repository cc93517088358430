"""Where the site's power comes from: renewables first, then the battery, then the grid."""

from policies.model.envelope import Battery
from simulator.scenario.model import STEP_SECONDS

STEP_HOURS = STEP_SECONDS / 3600


def balance(
    draw_watts: float,
    renewable_watts: float,
    battery: Battery | None,
    charge_wh: float,
    hours: float = STEP_HOURS,
) -> tuple[float, float]:
    """The grid's watts during one step, and the battery's charge after it."""
    deficit = draw_watts - renewable_watts
    if battery is None:
        return max(deficit, 0.0), 0.0
    if deficit <= 0:
        stored = min(-deficit, battery.max_watts) * battery.efficiency * hours
        return 0.0, min(charge_wh + stored, battery.capacity_wh)
    drained = min(deficit, battery.max_watts, charge_wh / hours)
    return deficit - drained, max(charge_wh - drained * hours, 0.0)
