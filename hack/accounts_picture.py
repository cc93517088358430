"""Retakes docs/images/accounts.png: `wattshed report --html` for two simulated weeks.

The simulator plays the made-up solar office, and the operator's own accounts count each minute of
it. That takes about two minutes, and needs Chromium.
"""

import tempfile
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

from controller.api.accounts import Day, total
from controller.api.envelope import PowerEnvelopeSpec
from controller.cache.pod.record import Outcome
from controller.scheduler.sites.site import Site
from controller.status.accounts import Accounts
from controller.status.balance import balance
from controller.status.books import Books
from controller.status.peak import PeakRecord
from controller.status.survey import survey
from hack.screenshot import IMAGES, screenshot
from policies.cycle import Cycle
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from simulator.replay import run, view
from simulator.replay.world import World
from simulator.scenario import bundled
from simulator.scenario.model import STEP_SECONDS, Scenario
from wattshed.report.page import render
from wattshed.report.period import Period
from wattshed.report.reading import Book
from wattshed.report.summing import summed

WIDTH, HEIGHT = 1080, 1400
START = datetime(2027, 6, 1, tzinfo=UTC).timestamp()
SUNSHINE = (0.95, 0.5, 0.85, 0.8, 0.3, 0.6, 0.9, 1.0, 0.95, 0.4, 0.25, 0.7, 0.9, 0.85, 0.8)
SPEC = {"grid": {"price": {"currency": "EUR"}, "demandCharge": {"perKW": 6}}}


class InMemory(Books):
    def __init__(self) -> None:
        self.days: dict[date, Day] = defaultdict(Day)

    def day(self, envelope: str, day: date) -> Day:
        return self.days[day]


def office() -> Scenario:
    with patch.multiple(bundled, START=START, SUNSHINE=SUNSHINE, DAYS=len(SUNSHINE) - 1):
        return bundled.bundled_scenario()


def in_namespace(**fields: Any) -> Pod:
    """The simulator's pods have none, so a job's is its owner."""
    return Pod(namespace=fields["owner"] if "pod_class" in fields else "web", **fields)


def accounted(scenario: Scenario) -> Book:
    site, books = Site("office"), InMemory()
    site.adopt(PowerEnvelopeSpec.model_validate(SPEC))
    accounts, step, end_step = Accounts(site, books, {}), run._step, World.end_step
    peak = PeakRecord(site, None, accounts.quarter_hour_ended)

    def counted_step(world: World, cycle: Cycle, snapshot: Snapshot, **options: bool) -> Any:
        plan = step(world, cycle, snapshot, **options)
        found = survey(snapshot, accounts.saving.sample)
        ended = replace(snapshot, now=snapshot.now + STEP_SECONDS)
        accounts.count(ended, power := balance(snapshot), found, STEP_SECONDS)
        peak.follow(snapshot.now, ended.now, power)
        return plan

    def counted_ends(world: World) -> Any:
        ended = end_step(world)
        for pod, _ in ended:
            accounts.job_ended(pod, Outcome(succeeded=True, at=world.now, reason=""))
        return ended

    with (
        patch.object(view, "Pod", in_namespace),
        patch.object(run, "_step", counted_step),
        patch.object(World, "end_step", counted_ends),
    ):
        simulated = run.replay_preset(scenario, "adaptive").summary
    counted = total(row for day in books.days.values() for row in day.rows.values())
    for key in ("energy_kwh", "grid_kwh", "cost", "carbon_kg"):
        print(f"{key}: {getattr(counted, key):.2f} counted, {simulated[key]:.2f} simulated")
    return Book("office", packed={on: day.packed() for on, day in books.days.items()})


def page_of(book: Book) -> str:
    period = Period(min(book.packed), max(book.packed))
    now = START + (len(SUNSHINE) - 1) * 86_400
    return render(summed([book], period, "namespace", False, now), caption="simulated")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        page.write_text(page_of(accounted(office())), encoding="utf-8")
        screenshot(page, IMAGES / "accounts.png", WIDTH, HEIGHT)
