"""Holds the days that this leader has counted, and keeps them in their ConfigMaps.

What is stored is what the day held before, plus all that this leader has counted of it. So a write
may be repeated, and nothing is counted twice. Each write names the version that it read, so one
from a leader that was frozen meanwhile is refused.
"""

import asyncio
import logging
import secrets
import time
from dataclasses import dataclass, field
from datetime import date

from controller.api import accounts
from controller.api.accounts import ENVELOPE_ANNOTATION, MONTH_LABEL, Day
from controller.background import contained
from controller.kube.client import Api, ApiError, WritesStopped
from controller.kube.resources import CONFIG_MAPS, Raw, key_of

log = logging.getLogger(__name__)

# Every write sends the whole month, so a large one is written less often.
FIRST_SECONDS, LEAST_SECONDS, MOST_SECONDS = 10.0, 60.0, 240.0
BYTES_PER_SECOND = 2000
RETRY_SECONDS = 5.0
ATTEMPTS = 3


@dataclass
class _Entry:
    counted: Day = field(default_factory=lambda: Day(writer=secrets.token_hex(8)))
    before: Day = field(default_factory=Day)
    stored: bool = False  # a write has landed, so `before` is final
    changes: int = 0
    saved_changes: int = 0


class Books:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._entries: dict[tuple[str, date], _Entry] = {}
        self._due_at = time.monotonic() + FIRST_SECONDS
        self._pruned_in = ""
        self._saving = asyncio.Lock()

    def day(self, envelope: str, day: date) -> Day:
        """What has been counted of that day, to be added to at once."""
        if (entry := self._entries.get((envelope, day))) is None:
            entry = self._entries[envelope, day] = _Entry()
        entry.changes += 1
        return entry.counted

    async def save_if_due(self) -> None:
        if time.monotonic() >= self._due_at:
            await self.save()

    async def save(self) -> None:
        """A day that cannot be written holds up no other, and is tried again soon."""
        async with self._saving:
            began, written = time.monotonic(), []
            for key, entry in list(self._entries.items()):
                if entry.changes == entry.saved_changes:
                    del self._entries[key]
            wanted = list(self._entries.items())
            for (envelope, day), entry in wanted:
                with contained("report", f"keeping the accounts of {envelope}"):
                    written += await self._store(envelope, day, entry)
            size = sum(len(text) for each in written for text in each["binaryData"].values())
            rest = min(max(size / BYTES_PER_SECOND, LEAST_SECONDS), MOST_SECONDS)
            self._due_at = began + (rest if 0 < len(written) == len(wanted) else RETRY_SECONDS)
        if written:
            with contained("report", "deleting old accounts"):
                await self._prune(written[-1])

    async def _store(self, envelope: str, day: date, entry: _Entry) -> list[Raw]:
        """The ConfigMap as it was written, or nothing if that has to wait."""
        for _ in range(ATTEMPTS):
            try:
                return [await self._write(envelope, day, entry)]
            except WritesStopped:
                break
            except ApiError as error:
                if not error.conflict:
                    raise
        return []

    async def _write(self, envelope: str, day: date, entry: _Entry) -> Raw:
        month, key = f"{day:%Y-%m}", accounts.day_key(day)
        name = accounts.config_map_name(envelope, month)
        path = CONFIG_MAPS.path(f"{self._namespace}/{name}")
        found = await self._api.find(path)
        data = dict((found or {}).get("binaryData") or {})
        if key in data and not entry.stored:
            try:
                present = Day.unpacked(data[key])
                if present.writer != entry.counted.writer:
                    entry.before = present
            except ValueError as error:
                log.warning("setting aside %s in ConfigMap %s: %s", key, name, error)
                data[f"{key}.damaged"] = data[key]
        changes = entry.changes
        data[key] = entry.counted.after(entry.before).packed()
        if found:
            written = await self._api.replace(path, {**found, "binaryData": data})
        else:
            labels = {"app.kubernetes.io/name": "wattshed", MONTH_LABEL: month}
            notes = {ENVELOPE_ANNOTATION: envelope}
            body = {"metadata": {"name": name, "labels": labels, "annotations": notes}}
            written = await self._api.create(path.rpartition("/")[0], body | {"binaryData": data})
        entry.stored, entry.saved_changes = True, changes
        return written

    async def _prune(self, latest: Raw) -> None:
        """Once a month. The API server's clock must agree, so that a wrong one deletes nothing."""
        metadata = latest["metadata"]
        month = min(metadata["labels"][MONTH_LABEL], metadata["creationTimestamp"][:7])
        if month <= self._pruned_in:
            return
        self._pruned_in = month
        year, index = divmod(int(month[:4]) * 12 + int(month[5:]) - 1 - accounts.MONTHS_KEPT, 12)
        oldest = f"{year}-{index + 1:02}"
        collection = CONFIG_MAPS.path(f"{self._namespace}/")
        for each in await self._api.items(collection, {"labelSelector": MONTH_LABEL}):
            keys = [*each.get("binaryData", ()), *each.get("data", ())]
            is_ours = all(accounts.DAY_KEY.match(key) for key in keys)
            if is_ours and each["metadata"]["labels"][MONTH_LABEL] < oldest:
                await self._api.delete(CONFIG_MAPS.path(key_of(each)))
