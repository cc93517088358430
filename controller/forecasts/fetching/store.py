"""The ledger's home in the cluster: one ConfigMap, so that it outlives any replica or envelope."""

import logging
from collections.abc import Callable

from pydantic import ValidationError

from controller.forecasts.fetching.ledger import Ledger
from controller.kube.client import Api, ApiError
from controller.kube.resources import CONFIG_MAPS, Raw

log = logging.getLogger(__name__)

NAME = "wattshed-forecasts"
KEY = "v1.json"  # another format gets another key, so that a rollback finds its own
ATTEMPTS = 20  # each lost race is another envelope's write that went through


class Store:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._path = CONFIG_MAPS.path(f"{namespace}/{NAME}")
        self.last_loaded = Ledger()

    async def load(self) -> Ledger:
        self.last_loaded = _ledger(await self._api.find(self._path))
        return self.last_loaded

    async def update(self, change: Callable[[Ledger], bool | None]) -> bool:
        """Apply a change to the latest ledger and store it, unless the change returns False."""
        for _ in range(ATTEMPTS):
            stored = await self._api.find(self._path)
            ledger = _ledger(stored)
            if change(ledger) is False:
                return False
            try:
                await self._write(stored, ledger.model_dump_json())
                return True
            except ApiError as error:
                if not error.conflict:
                    raise
        raise ApiError(409, f"ConfigMap {NAME} keeps changing")

    async def _write(self, stored: Raw | None, text: str) -> None:
        if stored is None:
            metadata = {"name": NAME, "labels": {"app.kubernetes.io/name": "wattshed"}}
            body = {"metadata": metadata, "data": {KEY: text}}
            await self._api.create(CONFIG_MAPS.path(f"{self._namespace}/"), body)
        else:
            data = {**stored.get("data", {}), KEY: text}
            await self._api.replace(self._path, {**stored, "data": data})


def _ledger(stored: Raw | None) -> Ledger:
    try:
        return Ledger.model_validate_json((stored or {}).get("data", {}).get(KEY, "{}"))
    except ValidationError:
        log.warning("ConfigMap %s cannot be read; forecasts will be fetched anew", NAME)
        return Ledger()
