"""The alert rules, run by promtool on series with one sample a minute."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from controller.metrics import reference_page
from tests.support.cluster import ROOT
from tests.support.prometheus import fetch
from tests.support.waiting import eventually

SPEC = yaml.safe_load((ROOT / "deploy/monitoring/prometheusrule.yaml").read_text())["spec"]
RULES = {rule["alert"]: rule for group in SPEC["groups"] for rule in group["rules"]}
SITE = {"envelope": "a"}


def failures(step):
    return f'wattshed_node_failures_total{{envelope="a",step="{step}"}}'


# By alert: its series, the minutes at which it is silent, one at which it fires, and as what.
CASES = {
    "WattshedDown": (
        {'up{job="wattshed",pod="1"}': "1 0x20", 'up{job="wattshed",pod="2"}': "1x9 0x10"},
        (9, 13),
        16,
        ({}, "No Wattshed replica answers, so its pods are not placed and no node is woken."),
    ),
    "WattshedNoLeader": (
        # A handover with a gap, and then no leader at all.
        {'wattshed_leader{pod="1"}': "1x3 0x20", 'wattshed_leader{pod="2"}': "0x4 1x4 0x10"},
        (4, 9, 11),
        13,
        ({}, "No Wattshed replica leads, so its pods are not placed and no node is woken."),
    ),
    "WattshedInternalErrors": (
        {'wattshed_internal_errors_total{step="route"}': "0 1x19 2+60x20"},
        (5, 12, 25),
        35,
        ({"step": "route"}, "The step route of Wattshed keeps failing, so its work is not done."),
    ),
    "WattshedEnvelopeExceeded": (
        {'wattshed_over_envelope_watts{envelope="a"}': "0 400 0 0.2x5 120.4x5"},
        (1, 8, 10),
        12,
        (SITE, "a draws 120 W more than it may."),
    ),
    "WattshedCurtailmentMissed": (
        {
            'wattshed_curtailments_total{envelope="a",outcome="Met"}': "0+1x90",
            'wattshed_curtailments_total{envelope="a",outcome="Missed"}': "0x9 1x80",
        },
        (9, 75),
        11,
        (SITE | {"outcome": "Missed"}, "A curtailment of a ended as Missed."),
    ),
    "WattshedPeakRising": (
        # Over the peak for most of the month's first three days, and later just over, then well.
        {
            'wattshed_grid_watts{envelope="a"}': "2000x4299 1050x99 2000x20",
            'wattshed_month_peak_watts{envelope="a"}': "1000x4420",
            'wattshed_month_demand_charge{envelope="a"}': "14x4420",
            'wattshed_grid_watts{envelope="uncharged"}': "2000x4420",
            'wattshed_month_peak_watts{envelope="uncharged"}': "1000x4420",
        },
        (100, 4390),
        4410,
        (SITE, "a is over the peak that it has paid for by more than 10%."),
    ),
    "WattshedForecastStale": (
        {
            'wattshed_forecast_stale{envelope="a",series="carbon"}': "1x20 0 1x40",
            'wattshed_forecast_stale{envelope="a",series="renewable"}': "0x60",
        },
        (20, 45),
        55,
        (SITE | {"series": "carbon"}, "The carbon forecast of a is stale."),
    ),
    "WattshedDueDateAtRisk": (
        {'wattshed_due_dates_at_risk{envelope="a"}': "1 1 0x5 3x10"},
        (1, 10),
        15,
        (SITE, "Jobs in a that are expected to be late: 3."),
    ),
    "WattshedBootFailed": (
        # A restart resets the counter, which is no failure.
        {failures("boot"): "2x4 0x4 1x80", failures("drain"): "0+1x90"},
        (9, 75),
        11,
        (SITE, "A node of a did not become Ready after being powered on."),
    ),
    "WattshedShutdownFailed": (
        {failures("shutdown"): "0x9 1x80", failures("boot"): "0+1x90"},
        (9, 75),
        11,
        (SITE, "A node of a did not power off when it was asked to."),
    ),
    "WattshedCapFailing": (
        {'wattshed_uncappable_nodes{envelope="a"}': "1x9 0 2x30"},
        (9, 20),
        30,
        (SITE, "Nodes of a whose power caps fail: 2."),
    ),
    "WattshedDriverFailing": (
        {failures("driver"): "0 1x39 2+1x30"},
        (5, 15, 22, 50),
        65,
        (SITE, "Calls to a BMC or power webhook of a keep failing."),
    ),
    "WattshedEnvelopeUnhealthy": (
        {
            'wattshed_envelope_condition{envelope="a",condition="PolicyHealthy"}': "1x14 0x20",
            'wattshed_envelope_condition{envelope="a",condition="Overlapping"}': "0x35",
        },
        (14, 20),
        27,
        (SITE | {"condition": "PolicyHealthy"}, "The condition PolicyHealthy of a is false."),
    ),
}


def promtool_test(alert, series, silent, firing, expected):
    rule, (labels, summary) = RULES[alert], expected
    fired = {
        "exp_labels": labels | rule["labels"],
        "exp_annotations": rule["annotations"] | {"summary": summary},
    }
    moments = {**dict.fromkeys(silent, ()), firing: (fired,)}
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [
            {"eval_time": f"{minute}m", "alertname": alert, "exp_alerts": list(alerts)}
            for minute, alerts in moments.items()
        ],
    }


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool (Debian: prometheus)")
def test_each_alert_fires_on_its_fault_and_not_on_a_blip(tmp_path):
    assert CASES.keys() == RULES.keys()
    tests = [promtool_test(alert, *case) for alert, case in CASES.items()]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(SPEC))
    (tmp_path / "t.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": tests}))
    for arguments in (("check", "rules", "rules.yaml"), ("test", "rules", "t.yaml")):
        command = ["promtool", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr


def test_prometheus_loads_and_evaluates_every_rule(start_prometheus, tmp_path):
    groups = [group | {"interval": "1s"} for group in SPEC["groups"]]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))
    prometheus = start_prometheus(config={"rule_files": [str(tmp_path / "rules.yaml")]})

    def health():
        loaded = json.loads(fetch(f"{prometheus.url}/api/v1/rules"))["data"]["groups"]
        return {rule["name"]: rule["health"] for group in loaded for rule in group["rules"]}

    eventually(lambda: health() == dict.fromkeys(RULES, "ok"))


def test_the_rules_use_only_metrics_that_are_exported():
    used = {name for rule in RULES.values() for name in re.findall(r"wattshed_\w+", rule["expr"])}
    assert used and used <= set(re.findall(r"`(wattshed_\w+)`", reference_page()))


def test_each_alert_has_its_runbook_entry():
    entries = re.findall(r"^### (Wattshed\w+)$", (ROOT / "docs/monitoring.md").read_text(), re.M)
    assert entries == list(RULES)
    for alert, rule in RULES.items():
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{alert.lower()}"
