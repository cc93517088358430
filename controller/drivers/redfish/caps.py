"""A chassis's power cap: in a Control where it has one, or else in the older Power resource."""

from dataclasses import dataclass
from typing import Protocol

from controller.drivers.base import (
    POWERS_OFF,
    CapUnsupported,
    Document,
    PowerCap,
    PowersOff,
    positive,
)
from controller.drivers.redfish.documents import dig, is_shared, link_in

HARMLESS_ACTIONS = (None, "NoAction", "LogEventOnly")  # what "Oem" does is unknown
MAX_CONTROLS = 16


class Service(Protocol):
    async def get(self, link: object) -> Document: ...

    async def patch(self, link: str, body: Document) -> None: ...


@dataclass(frozen=True, slots=True)
class PowerLimit:
    """`PowerControl[0].PowerLimit` of a Power resource."""

    bmc: Service
    link: str

    async def read(self) -> PowerCap:
        control = dig(await self.bmc.get(self.link), "PowerControl", 0)
        limit = dig(control, "PowerLimit")
        if not isinstance(limit, dict):
            raise CapUnsupported(f"{self.link} has no PowerLimit")
        raw, action = limit.get("LimitInWatts"), limit.get("LimitException")
        setting: Document = {"watts": positive(raw)}
        if raw == 0:  # this firmware's word for none
            setting["dormant"] = 0
        if action not in HARMLESS_ACTIONS:
            if positive(raw):
                raise self._powers_off(positive(raw))
            setting["LimitException"] = action
        return PowerCap(positive(raw), setting, None, positive(control.get("PowerCapacityWatts")))

    async def set(self, watts: int) -> None:
        # The action goes first and alone: a BMC may take the watts of a PATCH and drop the rest.
        if "LimitException" in (await self.read()).setting:
            await self._patch(LimitException="LogEventOnly")
            if await self.may_power_off():
                raise self._powers_off(None)
        await self._patch(LimitInWatts=watts)

    async def put_back(self, setting: Document) -> None:
        none = 0 if setting.get("dormant") == 0 else None
        await self._patch(LimitInWatts=positive(setting.get("watts")) or none)
        if action := setting.get("LimitException"):
            now = await self.read()
            if now.watts is None and "LimitException" not in now.setting:
                await self._patch(LimitException=action)

    async def may_power_off(self) -> bool:
        limit = dig(await self.bmc.get(self.link), "PowerControl", 0, "PowerLimit")
        return dig(limit, "LimitException") not in HARMLESS_ACTIONS

    async def _patch(self, **limit: object) -> None:
        await self.bmc.patch(self.link, {"PowerControl": [{"PowerLimit": limit}]})

    def _powers_off(self, watts: float | None) -> PowersOff:
        advice = "set LimitException to NoAction, or try the IPMI driver"
        return PowersOff(f"{self.link}: {POWERS_OFF}; {advice}", watts)


@dataclass(frozen=True, slots=True)
class Control:
    """A Control has no action of its own, but may be another view of a PowerLimit that has."""

    bmc: Service
    link: str
    older: PowerLimit | None

    async def read(self) -> PowerCap:
        control = await self.bmc.get(self.link)
        mode, point = control.get("ControlMode"), positive(control.get("SetPoint"))
        watts = None if mode == "Disabled" else point
        if self.older and await self.older.may_power_off():
            message = f"{self.older.link}: {POWERS_OFF}; set LimitException to NoAction"
            raise PowersOff(message, watts)
        return PowerCap(
            watts,
            {"watts": watts, "dormant": None if watts else point, "ControlMode": mode},
            positive(control.get("AllowableMin")) or positive(control.get("SettingRangeMin")),
            positive(control.get("AllowableMax")) or positive(control.get("SettingRangeMax")),
        )

    async def set(self, watts: int) -> None:
        disabled = (await self.read()).setting["ControlMode"] == "Disabled"
        mode = {"ControlMode": "Automatic"} if disabled else {}
        await self.bmc.patch(self.link, {"SetPoint": watts, **mode})

    async def put_back(self, setting: Document) -> None:
        body: Document = {"SetPoint": positive(setting.get("watts"))}
        if setting.get("ControlMode") == "Disabled":
            dormant = positive(setting.get("dormant"))
            body = {"ControlMode": "Disabled"} | ({"SetPoint": dormant} if dormant else {})
        await self.bmc.patch(self.link, body)


async def find_cap(bmc: Service, chassis: Document | None) -> PowerLimit | Control:
    if chassis is None:
        raise CapUnsupported("its system links to no chassis")
    if is_shared(chassis):
        raise CapUnsupported("its chassis holds several systems, and a cap would slow them all")
    power = link_in(chassis, "Power")
    older = PowerLimit(bmc, power) if power else None
    if controls := link_in(chassis, "Controls"):
        members = await bmc.get(controls)
        links = (link_in(members, "Members", index) for index in range(MAX_CONTROLS))
        for link in filter(None, links):
            if _caps_the_machine(await bmc.get(link)):
                return Control(bmc, link, older)
    if older is None:
        raise CapUnsupported("its chassis has neither a power Control nor a Power resource")
    return older


def _caps_the_machine(control: Document) -> bool:
    """Processors and accelerators have power Controls too."""
    whole = control.get("PhysicalContext") == "Chassis" or control.get("Id") == "PowerLimit"
    return whole and control.get("ControlType") == "Power"
