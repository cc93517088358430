"""A node's watts and temperatures, from its chassis in either generation of the schema."""

import re
from dataclasses import dataclass

from controller.drivers.base import Document
from controller.drivers.redfish.documents import dig, is_shared, link_in
from controller.drivers.redfish.driver import Redfish
from policies.model.snapshot import Temperatures

MAX_WATTS = 200_000.0
CELSIUS_RANGE = (-40.0, 150.0)  # outside it are the values by which firmware says "no reading"

CONTEXTS = {
    "Intake": "inlet",
    "CPU": "cpu",
    "CPUSubsystem": "cpu",
    "GPU": "gpu",
    "GPUSubsystem": "gpu",
}
# Many BMCs give no PhysicalContext, or SystemBoard for everything.
VAGUE_CONTEXTS = (None, "", "SystemBoard", "Chassis", "Room")
NAMES = {"gpu": "gpu", "cpu": "cpu", "inlet": "inlet|intake|ambient"}
# Parts near a processor, power supplies' own inlets, and distances to a limit.
OTHER_NAMES = re.compile(r"vr|dimm|mem|psu|p/s|\bps ?\d|power|margin|dts|limit", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class SensorLinks:
    """Found once, so that each reading takes two requests."""

    power: str | None
    thermal: str | None


async def find_sensors(bmc: Redfish) -> SensorLinks:
    chassis = await bmc.chassis()
    if chassis is None or is_shared(chassis):
        return SensorLinks(None, None)
    # The older resources come first: firmware that has both tends to fill in those.
    power = link_in(chassis, "Power") or link_in(chassis, "EnvironmentMetrics")
    thermal = link_in(chassis, "Thermal")
    if thermal is None and (subsystem := link_in(chassis, "ThermalSubsystem")):
        thermal = link_in(await bmc.get(subsystem), "ThermalMetrics")
    return SensorLinks(power, thermal)


def watts_in(power: Document) -> float | None:
    """From a Power or an EnvironmentMetrics resource. A running node does not draw zero."""
    watts = _number(dig(power, "PowerControl", 0, "PowerConsumedWatts"))
    watts = watts or _number(dig(power, "PowerWatts", "Reading"))
    return watts if watts and 0 < watts < MAX_WATTS else None


def temperatures_in(thermal: Document) -> Temperatures:
    """The hottest of each kind in a Thermal or a ThermalMetrics resource."""
    listed = thermal.get("Temperatures") or thermal.get("TemperatureReadingsCelsius")
    sensors = (
        [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    )
    intake = dig(thermal, "TemperatureSummaryCelsius", "Intake", "Reading")
    sensors.append({"PhysicalContext": "Intake", "Reading": intake})
    hottest: dict[str, float] = {}
    for sensor in sensors:
        kind, celsius = _kind(sensor), _number(sensor.get("ReadingCelsius", sensor.get("Reading")))
        working = dig(sensor, "Status", "State") in (None, "Enabled")
        if (
            kind
            and working
            and celsius is not None
            and CELSIUS_RANGE[0] < celsius < CELSIUS_RANGE[1]
        ):
            hottest[kind] = max(celsius, hottest.get(kind, celsius))
    return Temperatures(**hottest)


def _kind(sensor: Document) -> str | None:
    context = sensor.get("PhysicalContext")
    source = str(sensor.get("DataSourceUri") or "").rpartition("/")[2]
    name = str(sensor.get("Name") or sensor.get("DeviceName") or source)
    if OTHER_NAMES.search(name):
        return None
    if context not in VAGUE_CONTEXTS:
        return CONTEXTS.get(str(context))
    return next((kind for kind, words in NAMES.items() if re.search(words, name.lower())), None)


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None
