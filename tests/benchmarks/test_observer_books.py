"""The chaos run's observer has to notice accounts that do not add up."""

import math
from collections import Counter

import pytest

from benchmarks.chaos.hardware import TrueDraw
from benchmarks.chaos.observer.books import ADDITIVE, miscounts, misreports, read_month
from controller.api.accounts import Day, Tenant, Usage
from policies.model.node import NodeState
from simulator.local.kubelets.machine import Machine
from tests.support.manifests import timestamp


def saved(at, **days):
    """Each day is its seconds, its joules, and those of them that meters reported."""
    data = {}
    for name, (seconds, joules, measured) in days.items():
        day = Day(seconds=seconds)
        day.row(Tenant("default")).add(Usage(joules / 3.6e6, measured / 3.6e6))
        data[f"{name}.v1.json.gz"] = day.packed()
    raw = {"metadata": {"managedFields": [{"time": timestamp(at)}]}, "binaryData": data}
    return at, "month", read_month(raw)


def violations(*changes):
    """The machine draws 100 W until second 110, and then 200 W."""
    machine = Machine(0, NodeState.ON)
    machine.draw = [(-100, 100), (110, 200)]
    found = miscounts(changes, TrueDraw({machine: math.inf}), 0, Counter())
    return [each.partition(": the accounts ")[2] for each in found]


@pytest.mark.parametrize(
    ("second_save", "found"),
    [
        ((120, 13_000, 0), None),
        ((80, 8_000, 0), None),  # with a gap, in the dear seconds or the cheap ones
        ((80, 10_000, 0), None),
        ((120, 900_000, 890_000), None),  # a meter lied
        ((50, 5_000, 0), "shrank"),
        ((80, 11_000, 0), "grew by 5000 J for 20 s, in which the machines drew 2000 to 4000 J"),
        ((120, 11_000, 0), "grew by 5000 J for 60 s, in which the machines drew 6000 to 10100 J"),
    ],
)
def test_it_reports_energy_that_the_machines_did_not_draw(second_save, found):
    changes = saved(60, mon=(60, 6_000, 0)), saved(120, mon=second_save)
    assert violations(*changes) == [f"of mon {found}"] * bool(found)


@pytest.mark.parametrize(
    ("joules", "is_wrong"), [(22_000, 1), (23_000, 0), (31_000, 0), (31_500, 1)]
)
def test_it_reports_gapless_saves_that_miss_the_true_energy(joules, is_wrong):
    found = violations(saved(180, mon=(180, joules, 0)))
    assert found.count(f"hold {joules} J where the machines drew 25000 J") == is_wrong


def test_it_reports_seconds_that_are_counted_twice():
    first = saved(60, mon=(40, 4_000, 0))
    assert violations(first, saved(80, mon=(80, 8_000, 0))) == ["of mon grew by 40 s in 26 s"]
    assert violations(first, saved(61, mon=(40, 4_000, 0), tue=(40, 4_000, 0))) == [
        "hold 80 s of a run of 61 s"
    ]


def test_it_reports_a_report_whose_parts_miss_its_total():
    one, two = (dict.fromkeys(ADDITIVE, amount) for amount in (1, 2))
    report = {"total": two, "rows": [one, one], "days": [two], "envelopes": [two]}
    stored = [saved(60, mon=(60, 7.2e6, 0))]
    assert list(misreports(report, stored)) == []
    assert list(misreports(report | {"rows": [one, one | {"cost": None}]}, stored)) == [
        "the report's rows have 1 cost, and its total 2"
    ]
    assert list(misreports(report, [saved(60, mon=(60, 10.8e6, 0))])) == [
        "the report has 2 kWh of the 3 that are stored"
    ]
