"""The output of solar panels and wind turbines in a given weather."""

from dataclasses import dataclass

import numpy as np

from controller.api.sources import Panels, Turbine
from policies.model.arrays import Floats

# PVWatts's defaults: the loss for each degree above 25 °C; and soiling, wiring and the like
# (14%) followed by the inverter (96%).
LOSS_PER_CELSIUS = -0.0037
SYSTEM_EFFICIENCY = 0.86 * 0.96
# The power law of wind speed with height, over open country.
SHEAR_EXPONENT = 1 / 7


@dataclass(frozen=True, slots=True)
class Sky:
    times: Floats
    total: Floats  # W/m² on level ground
    diffuse: Floats | None
    celsius: Floats | None
    wind: Floats | None  # m/s


def solar_watts(panels: Panels, latitude: float, longitude: float, sky: Sky) -> Floats:
    import pandas as pd
    from pvlib import irradiance, pvsystem, solarposition, temperature

    times = pd.to_datetime(sky.times, unit="s", utc=True)
    sun = solarposition.get_solarposition(times, latitude, longitude)
    zenith, azimuth = sun["apparent_zenith"].to_numpy(), sun["azimuth"].to_numpy()

    diffuse = sky.diffuse
    if diffuse is None:
        diffuse = irradiance.erbs(sky.total, zenith, times.day_of_year.to_numpy())["dhi"]
    beam = np.nan_to_num(irradiance.dni(pd.Series(sky.total), diffuse, zenith).to_numpy())
    on_panels = irradiance.get_total_irradiance(
        panels.tilt, panels.azimuth, zenith, azimuth, beam, sky.total, diffuse
    )["poa_global"]

    air = 20.0 if sky.celsius is None else sky.celsius
    cells = temperature.faiman(on_panels, air, 1.0 if sky.wind is None else sky.wind)
    direct_current = pvsystem.pvwatts_dc(on_panels, cells, panels.peak_watts, LOSS_PER_CELSIUS)
    watts: Floats = np.clip(np.asarray(direct_current) * SYSTEM_EFFICIENCY, 0, panels.peak_watts)
    return watts


def wind_watts(turbine: Turbine, speeds: Floats, measured_at_metres: float) -> Floats:
    at_hub = speeds * (turbine.hub_metres / measured_at_metres) ** SHEAR_EXPONENT
    curve_speeds = [point.metres_per_second for point in turbine.curve]
    curve_watts = [point.watts for point in turbine.curve]
    watts: Floats = np.interp(at_hub, curve_speeds, curve_watts, left=0.0, right=0.0)
    return watts
