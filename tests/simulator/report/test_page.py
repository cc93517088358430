import html
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from policies.model.envelope import Curtailment, Objective
from simulator.compare.comparison import Comparison
from simulator.compare.figures import headline, percent
from simulator.replay.run import replay_preset
from simulator.report.page import render
from simulator.scenario.model import DEFAULT_START, Announced, Job, Scenario
from tests.simulator.scenarios import morning, nodes, played, supply

NAME = "<img src=x onerror=alert(1)> & Söhne"
# Runs in the page that frames the report: headless Chromium has no window as narrow as a phone.
PROBE = """
onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map(({ contentWindow: view }) => {
    const page = view.document, all = (selector) => [...page.querySelectorAll(selector)];
    const plot = page.querySelector("#power .plot"), box = plot.getBoundingClientRect();
    plot.dispatchEvent(new view.PointerEvent("pointermove", { clientX: box.left + 1 }));
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      fetched: view.performance.getEntriesByType("resource").length + all("[src]").length,
      top: page.querySelector("header").innerText,
      headings: all("h2").map((each) => each.innerText),
      narrowest: Math.min(...all("path").map((each) => each.getBoundingClientRect().width)),
      readout: page.querySelector("#power output").innerText,
    };
  });
  document.body.textContent = JSON.stringify(seen);
};
"""


def compared(scenario, subject="autoscale", baseline="spread"):
    results = {name: replay_preset(scenario, name) for name in (baseline, subject)}
    return Comparison(scenario, results, subject, baseline)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_opens_offline_and_fits_a_laptop_and_a_phone(tmp_path):
    comparison = compared(replace(morning(), name=NAME, objective=Objective.COST))
    report = html.escape(render(comparison))
    frames = "".join(f'<iframe width={each} srcdoc="{report}"></iframe>' for each in (1280, 360))
    page = tmp_path / "frames.html"
    page.write_text(f"<meta charset=utf-8><script>{PROBE}</script>{frames}", encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}/profile"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", *flags, "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=200).stdout

    laptop, phone = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom)[1]))
    for seen in (laptop, phone):
        assert (seen["overflow"], seen["fetched"]) == (0, 0)
        assert seen["narrowest"] > 200
        for words in (NAME, "Cost", "Grid energy", "All energy", "Carbon", "on time", "QoS"):
            assert words in seen["top"]
        assert seen["headings"] == [
            "Supply and draw",
            "Nodes by state",
            "Waiting and lateness of jobs",
            "Policies side by side",
        ]
        drawn = comparison.results["autoscale"].timeline.grid_watts[0]
        assert "01 Jan 2027 00:00" in seen["readout"]
        assert f"From the grid: {min(drawn, 450):g} W" in seen["readout"]


@pytest.mark.parametrize(
    ("objective", "price", "words"),
    [
        ("GridEnergy", 1, "uses 74% less grid energy than spread"),
        ("Carbon", 1, "emits 74% less carbon than spread"),
        ("Cost", 1, "pays 74% less for grid energy than spread"),
        ("Cost", -100, "pays -2.62 for grid energy"),
    ],
)
def test_the_headline_is_about_the_objective(objective, price, words):
    # An idle node: 100 Wh, against 10 minutes idle, 1 stopping at 80 W and 49 off at 10 W.
    offered = supply([0], carbon_g_per_kwh=[200], price_per_kwh=[price])
    scenario = Scenario(1, nodes(), supply=offered, objective=Objective(objective))
    assert headline(compared(scenario)) == f"autoscale {words}"


def test_a_saving_from_work_left_undone_is_called_out():
    scenario = Scenario(1, nodes(), (Job("a", 0, 1800, cpu=4),))
    results = {"spread": replay_preset(scenario, "spread"), "random": played(scenario, {})}
    page = render(Comparison(scenario, results, "random", "spread"))
    assert "1 more job unfinished" in page
    assert "fare no worse" not in page


def test_only_the_whole_is_written_as_a_hundred_percent():
    assert (percent(0.99999, 1), percent(1.0, 1)) == ("99.9%", "100%")


def test_the_power_chart_shades_curtailments():
    inside = Curtailment(DEFAULT_START + 1800, DEFAULT_START + 9000, 1500, "dr")
    page = render(compared(Scenario(2, nodes(), curtailments=(Announced(inside, 0),))))
    assert 'style="left:25.0%;width:75.0%" title="Curtailment dr: 1,500 W"' in page
