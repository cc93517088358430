"""Which WorkloadPolicy is suggested. tests/e2e applies one."""

from datetime import date

import pytest
import yaml

from controller.errors import UserError
from tests.wattshed.test_report import day, report, used
from wattshed.report.page import render
from wattshed.report.reading import Book
from wattshed.report.suggesting import suggested_yaml

DUE, SIZED = {"due": "12h"}, {"minCpuPercent": 25}


def observed(gains, assumed=True):
    saving = {"would_save.power_off.energy_kwh": 1, **{f"assumed.{k}": v for k, v in gains.items()}}
    saving |= {"assumed": 60} if assumed else {}
    stored = day(date(2027, 10, 28), [("web", {}, used(30))], saving=saving)
    return report(Book("site", packed=dict([stored])))


@pytest.mark.parametrize(
    ("gains", "namespaces", "defaults"),
    [
        ({"shifting.ml": 3, "sizing.no": 5, "sizing.tiny": 0.01}, ["no", "ml"], DUE | SIZED),
        ({"shifting.ml": 3, "shifting.loser": -9, "sizing.web": 0.01}, ["ml"], DUE),
        ({"sizing.web": 1, "sizing.kube-system": 9, "shifting.istio-system": 9}, ["web"], SIZED),
    ],
)
def test_it_names_the_namespaces_and_settings_that_matter(gains, namespaces, defaults):
    found = observed(gains)
    spec = yaml.safe_load(suggested_yaml(found))["spec"]
    assert spec["namespaceSelector"]["matchExpressions"][0]["values"] == namespaces
    assert spec["defaults"] == defaults
    assert "would save the most" in render(found)


@pytest.mark.parametrize(
    ("found", "why"),
    [
        (observed({}, assumed=False), "takes Observe mode"),
        (observed({}), "Shifting takes a renewable forecast"),
        (observed({"shifting.ml": -1}), "no namespace would have saved"),
    ],
)
def test_with_nothing_to_gain_it_says_why_and_selects_nobody(found, why):
    with pytest.raises(UserError, match=why):
        suggested_yaml(found)
