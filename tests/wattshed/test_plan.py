import json
import re
import time
from datetime import datetime

import pytest
import yaml

from controller.errors import UserError
from controller.kube.times import timestamp
from tests.support import manifests
from tests.support.commands import Commands
from tests.support.waiting import eventually
from wattshed.plan.candidates import read_candidates
from wattshed.plan.terminal import _bar
from wattshed.plan.timeline import PlannedJob, TimeGrid, moment

HOUR = 3600
HEAD = "kind: PowerEnvelope\nmetadata: {name: a}\n"


@pytest.fixture
def wattshed(cluster):
    return Commands(cluster.kubeconfig)


def saved(path, manifest):
    path.write_text(yaml.safe_dump(manifest))
    return path


def test_candidates_are_scored_and_nothing_is_changed(cluster, wattshed, tmp_path):
    """One node of 100 to 200 W, and an hour's job that fills it, over four hours."""
    now = time.time()
    sun = [(now, 0), (now + 2 * HOUR, 500)]
    cluster.add(manifests.node("a"), manifests.profile(), manifests.envelope(policy="spread"))
    batch = {"class": "batch", "due": "4h", "duration": "1h"}
    cluster.add(manifests.pod("render", cpu=4, wattshed=batch))
    eventually(lambda: not cluster.node("a")["spec"].get("taints"))
    sunny = saved(tmp_path / "sunny.yaml", manifests.envelope("x", sun))
    capped = yaml.safe_dump(manifests.envelope("y", grid={"limitWatts": 150}))
    flags = ("plan", "-f", sunny, "-f", "-", "--hours", "4.05")

    def versions():
        kinds = ("Pod", "PowerEnvelope", "ConfigMap")
        return [
            each["metadata"]["resourceVersion"] for kind in kinds for each in cluster.list(kind)
        ]

    before = versions()
    in_force, with_sun, with_cap = wattshed.json(*flags, stdin=capped)["plans"]

    assert versions() == before
    assert (in_force["name"], with_cap["name"]) == ("site (in force)", "stdin")
    assert in_force["figures"]["gridKWh"] == pytest.approx(0.505, abs=0.01)
    assert with_sun["figures"]["energyKWh"] == pytest.approx(0.505, abs=0.01)
    assert with_sun["figures"]["gridKWh"] == pytest.approx(0.205, abs=0.01)  # idling in the dark
    assert datetime.fromisoformat(with_sun["jobs"][0]["startsAt"]).timestamp() > now + 1.9 * HOUR
    assert with_sun["figures"]["jobsLate"] == 0 and with_sun["figures"]["value"] > 0.1
    assert max(point["watts"] for point in with_cap["demand"]) == 100
    assert with_cap["figures"]["jobsLate"] == 1 and with_cap["figures"]["value"] == 0

    text = wattshed.text(*flags, "--html", tmp_path / "p.html", stdin=capped)
    assert re.search(r"^stdin +0\.4\d +0\.4\d +0\.00 +100 W +100 W +1/1 +1 ", text, re.M)
    assert "no room" in text and "Nothing was changed" in text
    assert (tmp_path / "p.html").read_text().count("<figure") == 3

    nowhere = manifests.envelope(nodeSelector={"matchLabels": {"site": "b"}})
    with pytest.raises(UserError, match="matches no node"):
        wattshed.run("plan", "-f", saved(tmp_path / "nowhere.yaml", nowhere))


def test_a_bar_lies_under_the_power_that_it_runs_on(cluster, wattshed, tmp_path):
    start = time.time() // HOUR * HOUR

    def at(hours):
        return timestamp(start + hours * HOUR)

    def curve(*watts):
        return [{"time": at(4 * index), "watts": each} for index, each in enumerate(watts)]

    job = {"pod": "default/render", "at": at(4), "endsAt": at(8), "dueAt": at(10)}
    decisions = {
        "keptOn": {},
        "wouldBeOff": {},
        "atRisk": {"default/big": "<script>alert(1)</script>"},
        "starts": [job, {"pod": "default/big", "dueAt": at(6)}],
        "demand": curve(200, 800, 200),
        "supply": curve(0, 800, 0),
    }
    metadata = {"name": "wattshed-decisions-site", "namespace": "wattshed-system"}
    published = {"metadata": metadata, "data": {"decisions.json": json.dumps(decisions)}}
    window = {"name": "evening", "from": at(4), "until": at(8), "limitWatts": 50}
    envelope = manifests.envelope(grid={"curtailments": [window], "demandCharge": {"perKW": 14}})
    cluster.add(envelope, {"apiVersion": "v1", "kind": "ConfigMap", **published})
    peak = json.dumps({"status": {"peak": {"watts": 300, "at": at(0), "basis": "Measured"}}})
    cluster.kubectl("patch", "penv", "site", "--subresource=status", "--type=merge", "-p", peak)

    text = wattshed.text("plan", "site", "--html", tmp_path / "p.html")

    def line(label):
        return next(each for each in text.splitlines() if label in each)

    def columns(label, mark):
        return [index for index, each in enumerate(line(label)) if each == mark]

    assert columns("800 W ┤", "█") == columns("default/render", "━") != []
    assert columns("default/render", "|")[0] > columns("default/render", "━")[-1]
    assert columns("at most 50 W", "▒") == columns("default/render", "━")
    assert "month's peak so far 300 W" in text
    assert "!" in line("default/big") and "no room" in line("default/big")
    assert "0 jobs running, 2 waiting, 1 expected to be late. The draw peaks at 800 W" in text
    assert max(len(each) for each in text.splitlines() if "Lease" not in each) <= 100
    page = (tmp_path / "p.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page
    assert "Curtailment evening: 50 W" in page and "Supply plus month" in page
    assert "http" not in page  # it loads nothing


def test_a_bar_that_ends_on_an_edge_takes_no_column_more_whatever_the_width():
    job = PlannedJob(pod="a", state="Waiting", starts_at=moment(13 * 900), ends_at=moment(29 * 900))
    bars = {_bar(job, TimeGrid(0, 900, columns)).plain.rstrip() for columns in range(30, 200)}
    assert bars == {"·" * 13 + "━" * 16}


def test_an_envelope_without_a_plan_says_so(cluster, wattshed):
    with pytest.raises(UserError, match="there is no PowerEnvelope"):
        wattshed.run("plan")
    cluster.add(manifests.envelope())
    assert "No operator has published a plan" in wattshed.text("plan")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_may_hold_lists_and_other_kinds(tmp_path, encoding):
    listed = {"kind": "List", "items": [manifests.envelope("b", pue=2) | {"status": {}}]}
    text = f"# Süd\n{HEAD}---\nkind: Secret\n---\n---\n{json.dumps(listed)}\n"
    (tmp_path / "f.yaml").write_text(text, encoding, newline="\r\n")
    found = read_candidates([tmp_path / "f.yaml"])
    assert [(each.label[-9:], each.name, each.spec.pue) for each in found] == [
        ("f.yaml #1", "a", 1),
        ("f.yaml #2", "b", 2),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no object of kind PowerEnvelope"),
        ("kind: powerenvelope", "PowerEnvelope, only 'powerenvelope'"),
        ("a: [", "is not YAML: .* line 2"),
        (HEAD + "spec: {grid: {limitwatts: 5}}", "spec.grid.limitwatts: Extra inputs"),
        (HEAD + "spec: {grid: {limit_watts: 5}}", "spec.grid.limit_watts: Extra inputs"),
        (HEAD + "grid: {limitWatts: 5}", "grid is unknown here"),
        (HEAD + "spec: {policy: best}", "there is no policy 'best'"),
        (
            HEAD + "spec: {renewable: {forecast: [{time: 2027-06-01T06:00:00Z, watts: 1},"
            " {time: 2027-06-01T06:00:00Z, watts: 2}]}}",
            "spec.renewable.forecast: it has two different values",
        ),
        ((HEAD + "---\n") * 21, "more than the limit of 20"),
    ],
)
def test_a_bad_candidate_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "f.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_candidates([tmp_path / "f.yaml"])
