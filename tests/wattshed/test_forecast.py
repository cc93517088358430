import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from controller.errors import UserError
from controller.kube.times import epoch_seconds, timestamp
from tests.support import manifests
from wattshed.cli import app

GERMAN = "Dach\n\nZeit;Leistung [kW]\n21.06.2027 09:00;0,25\n21.06.2027 08:00;1,5\n"
BERLIN = ("--timezone", "Europe/Berlin")


@pytest.fixture
def run(tmp_path):
    def run(command, text, *flags):
        (tmp_path / "f.csv").write_text(text)
        arguments = ["forecast", command, tmp_path / "f.csv", *flags]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    return run


def test_csv_is_in_utc_and_watts_and_reads_back_the_same(run):
    printed = run("show", GERMAN, *BERLIN, "--scale", "2", "-o", "csv")
    assert printed == "time,watts\n2027-06-21T06:00:00Z,3000\n2027-06-21T07:00:00Z,500\n"
    assert run("show", printed, "-o", "csv") == printed


def test_a_longer_step_keeps_the_energy(run):
    printed = run("show", GERMAN, *BERLIN, "--step", "2h", "-o", "csv")
    assert printed == "time,watts\n2027-06-21T06:00:00Z,875\n2027-06-21T07:00:00Z,875\n"


def test_the_chart_is_in_local_time_with_the_totals_below(run):
    printed = run("show", GERMAN, *BERLIN)
    assert "1.5 kW ┤███" in printed
    assert "energy 1.75 kWh, mean 875 W, peak 1.5 kW at 2027-06-21 08:00 CEST" in printed


def test_a_refusal_is_one_line(tmp_path):
    (tmp_path / "f.csv").write_text(GERMAN)
    command = [sys.executable, "-m", "wattshed", "forecast", "show", tmp_path / "f.csv"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "give --timezone" in result.stderr


def test_apply_replaces_one_series_and_nothing_else(run, cluster):
    cluster.add(manifests.envelope("site", pue=1.3, grid={"limitWatts": 900}))
    target = ("--envelope", "site", "--kubeconfig", cluster.kubeconfig)
    run("apply", GERMAN, *BERLIN, *target)
    prices = "time,EUR/MWh\n2027-06-21T06:00Z,-5\n2027-06-21T07:00Z,120\n"
    run("apply", prices, "--series", "price", *target)
    run("apply", prices.replace("EUR/MWh", "co2").replace("-5", "5"), "--series", "carbon", *target)

    spec = cluster.get("PowerEnvelope", "site")["spec"]
    assert spec["renewable"]["forecast"] == [
        {"time": "2027-06-21T06:00:00Z", "watts": 1500},
        {"time": "2027-06-21T07:00:00Z", "watts": 250},
    ]
    assert [point["perKWh"] for point in spec["grid"]["price"]["forecast"]] == [-0.005, 0.12]
    assert [point["gramsPerKWh"] for point in spec["grid"]["carbon"]["forecast"]] == [5, 120]
    assert (spec["pue"], spec["grid"]["limitWatts"]) == (1.3, 900)

    with pytest.raises(UserError, match="no PowerEnvelope named 'other'"):
        run("apply", GERMAN, *BERLIN, *target, "--envelope", "other")


def test_apply_keeps_what_lies_ahead_of_a_file_that_is_too_long(run, cluster):
    cluster.add(manifests.envelope("site"))
    now = time.time()
    rows = "".join(f"{timestamp(now + (n - 0.5) * 3600)},{n}\n" for n in range(-500, 6000))
    run("apply", f"time,watts\n{rows}", "--envelope", "site", "--kubeconfig", cluster.kubeconfig)
    points = cluster.get("PowerEnvelope", "site")["spec"]["renewable"]["forecast"]
    assert [point["watts"] for point in points] == list(range(4999))


def test_merge_keeps_the_other_times_and_apply_warns_when_it_drops_the_present(
    run, cluster, caplog
):
    cluster.add(manifests.envelope("site"))
    hour = time.time() // 3600 * 3600

    def apply(watts_by_hour, *flags):
        rows = "".join(f"{timestamp(hour + 3600 * n)},{w}\n" for n, w in watts_by_hour.items())
        run("apply", f"t,W\n{rows}", "--envelope=site", "--kubeconfig", cluster.kubeconfig, *flags)
        points = cluster.get("PowerEnvelope", "site")["spec"]["renewable"]["forecast"]
        return {(epoch_seconds(each["time"]) - hour) / 3600: each["watts"] for each in points}

    assert apply({0: 10, 1: 11, 2: 12, 3: 13}, "--merge") == {0: 10, 1: 11, 2: 12, 3: 13}
    assert apply({2: 20, 4: 21}, "--merge") == {0: 10, 1: 11, 2: 20, 4: 21}
    assert apply({8: 30, 9: 31}, "--merge") == {0: 10, 1: 11, 2: 20, 4: 21, 6: 0, 8: 30, 9: 31}
    assert "--merge" not in caplog.text
    assert apply({8: 40, 9: 41}) == {8: 40, 9: 41}
    assert "covered the present and this does not; --merge" in caplog.text
