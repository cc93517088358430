"""Secrets, read by name from the operator's own namespace and from nowhere else."""

import base64
import time

from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.resources import SECRETS

CACHE_SECONDS = 30.0  # how long a changed password may take to be noticed


class SecretError(UserError):
    """Names the Secret and the key, never a value."""


class Secrets:
    def __init__(self, api: Api, namespace: str) -> None:
        self.namespace, self._api = namespace, api
        self._cache: dict[str, tuple[float, dict[str, str]]] = {}

    async def read(self, name: str) -> dict[str, str]:
        """Every key's value as text, without the line break that `echo` and editors add."""
        expires_at, values = self._cache.get(name, (0.0, {}))
        if time.monotonic() < expires_at:
            return values
        key = f"{self.namespace}/{name}"
        try:
            data = (await self._api.get(SECRETS.path(key))).get("data") or {}
        except ApiError as error:
            raise SecretError(f"cannot read Secret {key}: {error}") from error
        values = {
            field: base64.b64decode(value or "").decode(errors="replace").rstrip("\r\n")
            for field, value in data.items()
        }
        self._cache[name] = (time.monotonic() + CACHE_SECONDS, values)
        return values

    async def value(self, name: str, key: str) -> str:
        values = await self.read(name)
        if key not in values:
            raise SecretError(f"Secret {self.namespace}/{name} has no key {key!r}")
        return values[key]
