"""One integration feeds the counters and the days."""

from collections import defaultdict
from dataclasses import replace
from datetime import date, datetime
from types import SimpleNamespace

import pytest

from controller import metrics
from controller.api.accounts import Day, Tenant, total
from controller.api.envelope import PowerEnvelopeSpec
from controller.cache.pod.record import Outcome
from controller.scheduler.sites.site import Site
from controller.status import accounts as module
from controller.status.accounts import Accounts
from controller.status.balance import balance
from controller.status.survey import survey
from policies.model.node import NO_PROFILE
from policies.model.series import Series
from tests.policies.sites import job, node, service, site

MIDNIGHT = datetime.fromisoformat("2027-07-01T00:00+02:00").timestamp()
JUNE, JULY = date(2027, 6, 30), date(2027, 7, 1)


class Bench:
    """A full node of 260 W, 60 W of sun, and a price that is known until midnight."""

    def __init__(self, monkeypatch):
        self.wall, self.steady = MIDNIGHT - 1800, 0.0
        clocks = SimpleNamespace(time=lambda: self.wall, monotonic=lambda: self.steady)
        monkeypatch.setattr(module, "time", clocks)
        price = Series.from_points([MIDNIGHT - 7200, MIDNIGHT - 3600], [0.5, 0.5])
        sun = Series.from_points([0, MIDNIGHT], [60, 60])
        pods = [service("web/a", 16, node="n0", namespace="web")]
        self.snapshot = site(pods, price=price, renewable=sun)
        owner = Site("bench")
        owner.adopt(PowerEnvelopeSpec(time_zone="Europe/Berlin"))
        owner.envelope = self.snapshot.envelope
        self.days, self.labels = defaultdict(Day), {"web": {"team": "red"}}
        books = SimpleNamespace(day=lambda envelope, on: self.days[on])
        self.accounts = Accounts(owner, books, self.labels)

    def run(self, seconds, steps=1):
        for _ in range(steps):
            self.wall, self.steady = self.wall + seconds, self.steady + seconds
            snapshot = replace(self.snapshot, now=self.wall)
            found = survey(snapshot, self.accounts.saving.sample)
            self.accounts.record(snapshot, balance(snapshot), found)

    def used(self, on):
        return total(self.days[on].rows.values())


@pytest.fixture
def bench(monkeypatch):
    yield Bench(monkeypatch)
    metrics.drop("bench")


def counter(name, **labels):
    return metrics.REGISTRY.get_sample_value(f"wattshed_{name}", {"envelope": "bench", **labels})


def test_the_days_follow_the_zone_and_add_up_to_the_counters(bench):
    bench.run(30, steps=90)
    bench.labels["web"] = {"team": "blue"}
    bench.run(30, steps=30)
    june, july = bench.used(JUNE), bench.used(JULY)
    assert (june.energy_kwh, june.grid_kwh, june.cost) == pytest.approx((0.13, 0.1, 0.05))
    assert (july.cost, july.unpriced_kwh, june.unpriced_kwh) == pytest.approx((0, 0.1, 0))
    assert counter("energy_joules_total", source="grid") == pytest.approx(0.2 * 3.6e6)
    assert counter("cost_total", direction="paid") == pytest.approx(0.05)
    teams = {each.label("team"): row.energy_kwh for each, row in bench.days[JULY].rows.items()}
    assert teams == pytest.approx({"red": 0.065, "blue": 0.065})


def test_a_namespace_cannot_relabel_its_way_out_of_its_bill(bench):
    for second in range(300):
        bench.labels["web"] = {"team": "red", "stamp": str(second)}
        bench.run(1)
    kept = Day.unpacked(bench.days[JUNE].packed()).rows
    assert [each.namespace for each in kept] == ["web"] * module.MAX_LABEL_SETS_A_DAY


def test_a_wait_that_outlasts_the_prices_saves_no_money(bench):
    """At midnight they end, and a job starts that has waited for ten minutes."""
    bench.snapshot = replace(site([]), envelope=bench.snapshot.envelope)
    bench.run(30, steps=59)
    times = {"created_at": MIDNIGHT - 600, "started_at": MIDNIGHT}
    pods, envelope = [job("web/j", 8, node="n0", **times)], bench.snapshot.envelope
    bench.snapshot = replace(site(pods), envelope=envelope)
    bench.run(30, steps=10)
    assert bench.days[JULY].saving["saved.shifting.cost"] == 0


def test_a_node_without_a_profile_is_noted(bench):
    bench.snapshot = site([], [node("n0"), node("bare", profile=NO_PROFILE)])
    bench.run(1)
    assert Day().after(bench.days[JUNE]).uncounted_nodes == 1


def test_a_freeze_is_a_gap_a_clock_step_makes_no_energy_and_a_stop_loses_nothing(bench):
    bench.run(10)
    bench.run(600)
    bench.wall -= 3600
    bench.run(10)
    bench.wall, bench.steady = bench.wall + 0.5, bench.steady + 0.5
    bench.accounts.close()
    assert bench.days[JUNE].seconds == 20.5
    assert bench.used(JUNE).energy_kwh == pytest.approx(260 * 20.5 / 3.6e6)


def test_due_dates_curtailments_and_peaks_go_to_their_day(bench):
    pod = job("web/j", 1, due=MIDNIGHT / 3600, node="n0", namespace="web")
    for at, succeeded in ((-2, False), (-1, True), (1, True), (2, False)):
        bench.accounts.job_ended(pod, Outcome(succeeded, MIDNIGHT + at, ""))
    bench.accounts.job_ended(pod, Outcome(False, MIDNIGHT + 3, module.EVICTED))
    bench.accounts.curtailment_ended("dr", False, 7.2e6)
    for before, watts in ((1800, 300), (900, 200), (0, 100)):
        bench.accounts.quarter_hour_ended(MIDNIGHT - before, watts)
    rows = [bench.days[on].rows[Tenant.of("web", {"team": "red"})] for on in (JUNE, JULY)]
    assert [(row.on_time, row.late) for row in rows] == [(1, 0), (0, 2)]
    assert bench.days[JUNE].curtailments == [("dr", False, 2.0)]
    assert [bench.days[on].peak for on in (JUNE, JULY)] == [(300, MIDNIGHT - 1800), (100, MIDNIGHT)]


def test_a_figure_that_would_overflow_a_report_counts_as_damage():
    day = Day()
    day.row(Tenant("web")).energy_kwh = 1e308
    with pytest.raises(ValueError, match="energy_kwh"):
        Day.unpacked(day.packed())
