"""Changing a PowerEnvelope by what it holds, without losing a change that comes in between."""

from collections.abc import Callable

from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.resources import ENVELOPES, Raw

ATTEMPTS = 10  # the operator's writes to the status may come between a read and the patch


async def edit_envelope(api: Api, name: str, patch_for: Callable[[Raw], Raw]) -> None:
    path = ENVELOPES.path(name)
    for _ in range(ATTEMPTS):
        if (stored := await api.find(path)) is None:
            raise UserError(f"there is no PowerEnvelope named {name!r}")
        unchanged = {"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}}
        try:
            await api.patch(path, patch_for(stored) | unchanged)
        except ApiError as error:
            if not error.conflict:
                raise
        else:
            return
    raise UserError(f"PowerEnvelope {name!r} keeps changing, so nothing was written")
