"""What has been fetched and which calls have been made, and from that when to call next.

A call is entered before it is made. A crash, a failover or a second replica can therefore waste
a call, but never exceed a limit.
"""

import numpy as np
from pydantic import BaseModel, Field

from controller.api.sources import Source
from controller.forecasts import curves
from controller.forecasts.services.catalogue import (
    DAY,
    account_key,
    quantity_of,
    record_key,
    terms_of,
    worth_keeping,
)
from controller.forecasts.services.openadr import Events, Window
from controller.forecasts.units import Quantity
from policies.model.series import Series

MIN_INTERVAL_SECONDS = 1.0
FIRST_RETRY_SECONDS = 60.0
MAX_CALLS_KEPT = 1000  # the largest limit that a spec can state
FORGET_AFTER_SECONDS = 4 * DAY  # by then nothing of a forecast lies ahead
CLOCK_SKEW_SECONDS = 300.0


class Account(BaseModel):
    calls: list[float] = Field(default_factory=list)
    blocked_until: float = 0.0  # by the service's own word


class SourceRecord(BaseModel):
    account: str
    attempted_at: float = 0.0
    wanted_until: float = 0.0  # if it has not been attempted again by then, its source is gone
    failures: int = 0  # in a row, counting an attempt whose outcome is not known yet
    problem: str | None = None
    fetched_at: float | None = None
    edges: list[float] = Field(default_factory=list)
    values: list[float] = Field(default_factory=list)
    events: Events | None = None  # from a utility, in place of a series

    def windows(self) -> list[Window]:
        return self.events.windows if self.events else []

    def series(self) -> Series | None:
        whole = self.values and len(self.edges) == len(self.values) + 1
        return Series(np.array(self.edges), np.array(self.values)) if whole else None


class Ledger(BaseModel):
    accounts: dict[str, Account] = Field(default_factory=dict)
    records: dict[str, SourceRecord] = Field(default_factory=dict)

    def record(self, source: Source) -> SourceRecord:
        return self.records.get(record_key(source)) or SourceRecord(account=account_key(source))

    def interval(self, source: Source, now: float) -> float:
        return max(source.refresh, self._fair_spacing(source, now), MIN_INTERVAL_SECONDS)

    def due_at(self, source: Source, now: float) -> float:
        limit = source.rate_limit or terms_of(source).limit
        record, account = self.record(source), self.accounts.get(account_key(source), Account())
        recent = sorted(call for call in account.calls if abs(now - call) < limit.per)

        wait = self.interval(source, now)
        if record.failures:
            # Early retries may spend half of the allowance, so an outage never uses it all up.
            floor = 0.0 if 2 * len(recent) < limit.calls else self._fair_spacing(source, now)
            wait = min(wait, max(FIRST_RETRY_SECONDS * 2 ** min(record.failures - 1, 16), floor))
        clock_went_back = record.attempted_at > now + CLOCK_SKEW_SECONDS
        wanted_at = now if clock_went_back else record.attempted_at + wait
        allowed_at = recent[-limit.calls] + limit.per if len(recent) >= limit.calls else 0.0
        return max(wanted_at, allowed_at, account.blocked_until)

    def reserve(self, source: Source, now: float) -> bool:
        """Enter a call, if one is due."""
        if now < self.due_at(source, now):
            return False
        record = self.records[record_key(source)] = self.record(source)
        record.attempted_at, record.failures = now, record.failures + 1
        record.wanted_until = now + 2 * self.interval(source, now)
        account = self.accounts.setdefault(record.account, Account())
        since = now - max(DAY, (source.rate_limit or terms_of(source).limit).per)
        account.calls = [*(call for call in account.calls if call > since), now][-MAX_CALLS_KEPT:]
        self._forget(now)
        return True

    def succeeded(self, source: Source, found: Series | Events, now: float) -> None:
        record = self.records[record_key(source)] = self.record(source)
        record.failures, record.problem, record.fetched_at = 0, None, now
        if isinstance(found, Events):
            record.events = found
            return
        if (old := record.series()) and old.start <= now < found.start <= old.end:
            # A file of tomorrow's prices has taken the place of today's, which still hold.
            found = worth_keeping(curves.overlaid([found, old]), now)
        decimals = 6 if quantity_of(source) is Quantity.PRICE else 1
        record.edges, record.values = found.edges.tolist(), found.values.round(decimals).tolist()

    def failed(self, source: Source, problem: str, blocked_until: float) -> None:
        record = self.records[record_key(source)] = self.record(source)
        record.problem = problem
        account = self.accounts.setdefault(record.account, Account())
        account.blocked_until = max(account.blocked_until, blocked_until)

    def _fair_spacing(self, source: Source, now: float) -> float:
        """The interval at which the account's sources together just keep to its limit."""
        limit = source.rate_limit or terms_of(source).limit
        account, own = account_key(source), record_key(source)
        others = sum(
            record.account == account and record.wanted_until > now and key != own
            for key, record in self.records.items()
        )
        return limit.per * (others + 1) / limit.calls

    def _forget(self, now: float) -> None:
        oldest = now - FORGET_AFTER_SECONDS
        self.records = {key: r for key, r in self.records.items() if r.wanted_until > oldest}
        in_use = {record.account for record in self.records.values()}
        self.accounts = {key: each for key, each in self.accounts.items() if key in in_use}
