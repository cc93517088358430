"""Kubernetes Events, written in the background, with repeats counted rather than written."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from controller.background import repeat
from controller.kube.client import Api, ApiError
from controller.kube.resources import EVENTS, Raw, Resource
from controller.kube.times import timestamp
from policies.model.reasons import Reason

log = logging.getLogger(__name__)

REPEAT_SECONDS = 60.0  # the same event is written at most this often
WHY_ANNOTATION = "wattshed.dev/why"  # the typed reason behind the message, for `explain`
REMEMBERED = 4096
QUEUED = 20_000  # past this, events are dropped: they are a courtesy, not a record
MESSAGE_CHARACTERS = 1024
NAME_CHARACTERS = 230  # leaves room for a suffix in the 253 that a name may have


@dataclass(frozen=True, slots=True)
class Subject:
    """What an event is about. `kubectl describe` finds the event only if the uid is given."""

    resource: Resource
    key: str
    uid: str = ""


@dataclass(slots=True)
class _Event:
    subject: Subject
    kind: str
    reason: str
    message: str
    queued_at: float = 0.0
    count: int = 0
    stored_as: str | None = None


class Events:
    """`normal` and `warning` return at once. `run` does the writing, one event at a time."""

    def __init__(self, api: Api) -> None:
        self.audience: Callable[[Subject], list[Subject]] = lambda subject: [subject]
        self._api = api
        self._passed_on: OrderedDict[tuple[Subject, str], tuple[Subject, float]] = OrderedDict()
        self._recent: OrderedDict[tuple[Subject, str, str], _Event] = OrderedDict()
        self._queue: asyncio.Queue[_Event] = asyncio.Queue(QUEUED)

    def normal(self, subject: Subject, reason: str, message: str) -> None:
        self._record(_Event(subject, "Normal", reason, message))

    def warning(self, subject: Subject, reason: str, message: str) -> None:
        self._record(_Event(subject, "Warning", reason, message))

    async def run(self) -> None:
        await repeat("events", self._write_next, 0)

    async def _write_next(self) -> None:
        event = await self._queue.get()
        try:
            await self._write(event)
        except ApiError as error:
            log.debug("dropped the event %s of %s: %s", event.reason, event.subject.key, error)
        finally:
            self._queue.task_done()

    async def flush(self) -> None:
        """Wait until `run` has written all that is queued."""
        await self._queue.join()

    def _record(self, new: _Event) -> None:
        for subject in self.audience(new.subject):
            if subject == new.subject:
                self._count(new)
            elif self._speaks_for(subject, new):
                self._count(_Event(subject, new.kind, new.reason, new.message))

    def _speaks_for(self, owner: Subject, event: _Event) -> bool:
        """One pod at a time speaks for its owner on each reason, or a wide Job would flood it."""
        key, now = (owner, event.reason), time.monotonic()
        speaker, since = self._passed_on.get(key, (event.subject, now))
        if speaker != event.subject and now - since < REPEAT_SECONDS:
            return False
        self._passed_on[key] = event.subject, now
        if len(self._passed_on) > REMEMBERED:
            self._passed_on.popitem(last=False)
        return True

    def _count(self, new: _Event) -> None:
        event = self._recent.setdefault((new.subject, new.reason, new.message), new)
        if len(self._recent) > REMEMBERED:
            self._recent.popitem(last=False)
        event.count += 1
        now = time.monotonic()
        if (event is new or now - event.queued_at >= REPEAT_SECONDS) and not self._queue.full():
            event.queued_at = now
            self._queue.put_nowait(event)

    async def _write(self, event: _Event) -> None:
        progress = {"count": event.count, "lastTimestamp": timestamp(time.time())}
        if event.stored_as is not None:
            try:
                await self._api.patch(EVENTS.path(event.stored_as), progress)
                return
            except ApiError as error:
                if not error.not_found:  # events expire after an hour
                    raise
        namespace, _, name = event.subject.key.rpartition("/")
        home, own_name = namespace or "default", f"{name[:NAME_CHARACTERS]}.{time.time_ns():x}"
        metadata: Raw = {"name": own_name}
        if isinstance(event.message, Reason):
            metadata["annotations"] = {WHY_ANNOTATION: event.message.why.name}
        body = {"metadata": metadata, "firstTimestamp": progress["lastTimestamp"]}
        await self._api.create(EVENTS.path(f"{home}/"), {**body, **_content(event), **progress})
        event.stored_as = f"{home}/{own_name}"


def _content(event: _Event) -> Raw:
    subject = event.subject
    namespace, _, name = subject.key.rpartition("/")
    return {
        "involvedObject": {
            "apiVersion": subject.resource.api_version,
            "kind": subject.resource.kind,
            "namespace": namespace,
            "name": name,
            "uid": subject.uid,
        },
        "type": event.kind,
        "reason": event.reason,
        "message": event.message[:MESSAGE_CHARACTERS],
        "source": {"component": "wattshed"},
        "reportingComponent": "wattshed",
    }
