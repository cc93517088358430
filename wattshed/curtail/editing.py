"""Adds a curtailment to an envelope's spec, or ends one, and touches nothing else there."""

from collections.abc import Callable
from datetime import UTC, datetime

from controller.api.contract import MAX_CURTAILMENTS, Curtailment
from controller.errors import UserError
from controller.kube.client import Api
from controller.kube.resources import Raw
from wattshed.editing import edit_envelope

Listed = list[Raw]


async def add(api: Api, envelope: str, new: Curtailment) -> None:
    """It replaces one of the same name. In a full list, it replaces the oldest that is over."""

    def change(listed: Listed) -> Listed:
        kept = [each for each in listed if each["name"] != new.name]
        if len(kept) >= MAX_CURTAILMENTS:
            if not (over := [each for each in kept if _is_over(each)]):
                raise UserError(f"an envelope holds at most {MAX_CURTAILMENTS} curtailments")
            kept.remove(min(over, key=lambda each: datetime.fromisoformat(each["until"])))
        return [*kept, new.to_raw()]

    await _edit(api, envelope, change)


async def cancel(api: Api, envelope: str, name: str) -> None:
    def change(listed: Listed) -> Listed:
        if listed == (kept := [each for each in listed if each["name"] != name]):
            names = ", ".join(each["name"] for each in listed) or "none"
            raise UserError(f"the spec of {envelope} has no curtailment {name!r}; it has {names}")
        return kept

    await _edit(api, envelope, change)


def _is_over(curtailment: Raw) -> bool:
    ended = datetime.fromisoformat(curtailment["until"]) <= datetime.now(UTC)
    return ended and "repeatOn" not in curtailment


async def _edit(api: Api, envelope: str, change: Callable[[Listed], Listed]) -> None:
    def patch(stored: Raw) -> Raw:
        listed = stored["spec"].get("grid", {}).get("curtailments", [])
        return {"spec": {"grid": {"curtailments": change(listed) or None}}}

    await edit_envelope(api, envelope, patch)
