"""Cut one-week scenarios from public traces, to measure policies on weeks they were not made for.

    python -m benchmarks.cut_scenarios DATA OUT [--count 7] [--seed 6]

Scenarios take the seven shapes in turn. The seed picks the log, the weeks and the services, and
draws due dates, phases and consent. Solar and wind have their day-ahead forecasts, and the farm one
from a weather model's wind. Prices get 0.10 a kWh in fees. Carbon's forecast is the truth with a
drifting error of 5%.

DATA holds these files, whose makers docs/benchmarks.md credits:

    jobs/{CTC-SP2-1996-3.1-cln,HPC2N-2002-2.2-cln,KTH-SP2-1996-2.1-cln}.swf.gz
    usage/bitbrains_rnd_2013-{8,9}_cpu_pct.csv.gz   each month's 500 machines, merged
    usage/bitbrains_rnd_vms.csv                     their sizes
    supply/elia_{solar,wind}_{2023,2024}.csv.gz     Elia's monthly downloads, merged by year
    supply/carbon_BE_2021-2024.csv.gz               OpenDC's: time in UTC, and g/kWh
    supply/carbon_DE_2020.csv.gz                    from Let's Wait Awhile
    supply/price_BE_2022-2024.csv.gz                day-ahead: `time`, and `DAM_price` a kWh
    supply/gefcom_wind_zone1.csv.gz                 GEFCom2014's wind track, zone 1
"""

import argparse
import math
import random
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from policies.model.envelope import Battery, Objective
from policies.model.node import PowerProfile
from simulator.importers import bitbrains, joblog, swf
from simulator.importers.assumptions import Window
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, NodeGroup, Scenario, Service, Supply, Usage
from simulator.scenario.terms import with_drawn_consent, with_drawn_terms
from simulator.scenario.writer import write_scenario

DAY = 86_400
WEEK = 7 * DAY
NODE_CPU, NODE_GIB, POD_CPU, LARGEST_SERVICE = 32, 256, 8, (8, 32)
# Two servers' results in SPECpower_ssj2008, idle to full.
CURVES = {
    "old": (94.6, 144, 164, 183, 200, 220, 244, 273, 315, 364, 402),
    "new": (93.8, 104, 116, 130, 143, 156, 172, 197, 250, 287, 307),
}
MEASURED = {"solar": "Corrected Upscaled Measurement [MW]", "wind": "Measured & upscaled [MW]"}
FORECAST = {"solar": "Day-Ahead forecast (11h00) [MW]", "wind": "Day-ahead forecast (11h00) [MW]"}
GRID_FEES_PER_KWH = 0.10
# The carbon forecast is the truth with an error of this share, which drifts over about this long.
CARBON_ERROR, CARBON_DRIFT_SLOTS = 0.05, 24
TIMES_S = np.arange(8 * 96) * 900.0  # a day more than the week, for the last day's forecast


@dataclass(frozen=True)
class Shape:
    name: str
    sources: tuple[str, ...]
    renewable_share: tuple[float, float] = (0, 0)  # mean watts over autoscale's mean draw
    services: tuple[int, int] = (60, 80)
    has_jobs: bool = True
    has_battery: bool = False
    has_limit: bool = False
    objective: Objective = Objective.GRID_ENERGY


SHAPES = (
    Shape("solar", ("solar",), (0.25, 0.45), has_battery=True),
    Shape("wind", ("wind",), (0.6, 0.9)),
    Shape("capped", ("solar", "wind"), (0.25, 0.4), has_limit=True),
    Shape("services", ("solar", "wind"), (0.15, 0.3), services=(200, 250), has_jobs=False),
    Shape("farm", ("farm",), (0.6, 0.9), services=(35, 45)),
    Shape("tariff", ("price",), services=(35, 45), objective=Objective.COST),
    Shape("carbon", ("carbon",), services=(35, 45), objective=Objective.CARBON),
)

read_log = cache(swf.read_log)


def cut_jobs(path: Path, draw: random.Random) -> tuple[Job, ...]:
    """A week in which the machine was at least a third busy, with two weeks of history."""
    log = read_log(path)
    midnight = -(log.started_at or 0) % DAY
    days = int(log.jobs[-1].submit_s // DAY)
    while True:
        zero, pods = midnight + draw.randrange(21, days - 14) * DAY, []
        for job in log.jobs:
            if Window(span_s=WEEK).takes(job.submit_s - zero, job.runtime_s, Counter()):
                shifted = replace(
                    job,
                    submit_s=job.submit_s - zero,
                    memory_gib=2 * job.cpu,
                    estimate_s=job.estimate_s or job.runtime_s,
                )
                drawn = with_drawn_terms(shifted, draw)
                if (drawn.due_s or 0) <= WEEK:
                    pods += joblog.as_pods(drawn, POD_CPU)
        busy = sum(pod.cpu * pod.runtime_s for pod in pods if pod.submit_s >= 0) / WEEK
        if 1 / 3 < busy / (log.cores or 1) < 0.85:
            return tuple(pods)


@cache
def read_machines(path: Path) -> list[bitbrains.VirtualMachine]:
    machines = bitbrains.read_merged(path, path.parent / "bitbrains_rnd_vms.csv", Counter())
    most_samples = max(len(machine.times) for machine in machines)
    return [
        machine
        for machine in machines
        if len(machine.times) > 0.95 * most_samples
        and machine.service.cpu <= LARGEST_SERVICE[0]
        and 0 < machine.service.memory_gib <= LARGEST_SERVICE[1]
    ]


def cut_services(data: Path, number: int, draw: random.Random) -> tuple[tuple[Service, ...], Usage]:
    everyone = read_machines(draw.choice(sorted(data.glob("usage/*_cpu_pct.csv.gz"))))
    machines = draw.sample(everyone, min(number, len(everyone)))
    start = math.ceil(machines[0].times[0] / DAY + draw.randrange(7, 21)) * DAY
    times_s = np.arange(-WEEK, WEEK, bitbrains.SAMPLE_SECONDS, dtype=float)
    services = tuple(with_drawn_consent(machine.service, draw) for machine in machines)
    return services, bitbrains.usage_of(machines, start, times_s)


@cache
def read_elia(data: Path, source: str, year: int) -> pd.DataFrame:
    table = pd.read_csv(data / f"supply/elia_{source}_{year}.csv.gz")
    local = pd.DatetimeIndex(pd.to_datetime(table["DateTime"], dayfirst=True))
    table.index = local.tz_localize("Europe/Brussels", ambiguous="NaT", nonexistent="NaT")
    table = table[table.index.notna()].tz_convert("UTC").sort_index()
    carbon = pd.read_csv(next(data.glob("supply/carbon_BE_*")), index_col=0, parse_dates=True)
    table["carbon"] = carbon.tz_localize("UTC").iloc[:, 0].reindex(table.index, method="ffill")
    return table[[MEASURED[source], FORECAST[source], "carbon"]].ffill().clip(lower=0)


def eight_days(year: int, week: int) -> pd.DatetimeIndex:
    monday = pd.Timestamp.fromisocalendar(year, week, 1).tz_localize("UTC")
    return monday + pd.to_timedelta(TIMES_S, unit="s")


def cut_elia(data: Path, source: str, draw: random.Random) -> tuple[float, Supply]:
    """In MW. Solar weeks lie between March and October."""
    year = draw.choice((2023, 2024))
    times = eight_days(year, draw.randrange(9, 42) if source == "solar" else draw.randrange(2, 51))
    measured, forecast, carbon = read_elia(data, source, year).asof(times).to_numpy().T
    return times[0].timestamp(), Supply(TIMES_S, measured, forecast, carbon.round())


def cut_farm(data: Path, source: str, draw: random.Random) -> tuple[float, Supply]:
    """A week of 2013. The forecast is the mean output of 2012 at the forecast wind speed."""
    table = pd.read_csv(data / "supply/gefcom_wind_zone1.csv.gz").dropna()
    hours = pd.DatetimeIndex(pd.to_datetime(table["TIMESTAMP"], format="%Y%m%d %H:%M", utc=True))
    speed, output = np.hypot(table["U100"], table["V100"]), table["TARGETVAR"]
    curve = output[hours.year == 2012].groupby(speed[hours.year == 2012].round()).mean()
    times = eight_days(2013, draw.randrange(2, 46))
    at, known = ((each - times[0]).total_seconds() for each in (times, hours))
    forecast = np.interp(np.interp(at, known, speed), curve.index, curve)
    return times[0].timestamp(), Supply(TIMES_S, np.interp(at, known, output), forecast)


def cut_price(data: Path, source: str, draw: random.Random) -> tuple[float, Supply]:
    """Day-ahead prices are known, so they are their own forecast."""
    table = pd.read_csv(next(data.glob("supply/price_BE_*"))).dropna()
    hours = pd.to_datetime(table["time"], format="%d%b%Y %H:%M:%S", utc=True)
    times = eight_days(2023, draw.randrange(2, 51))
    by_hour = table["DAM_price"].groupby(hours).mean()
    prices = (by_hour.asof(times).to_numpy() + GRID_FEES_PER_KWH).round(4)
    supply = Supply(TIMES_S, 0 * TIMES_S, price_per_kwh=prices, forecast_price_per_kwh=prices)
    return times[0].timestamp(), supply


def cut_carbon(data: Path, source: str, draw: random.Random) -> tuple[float, Supply]:
    table = pd.read_csv(data / "supply/carbon_DE_2020.csv.gz", index_col=0, parse_dates=True)
    times = eight_days(2020, draw.randrange(2, 51))
    carbon = table.tz_localize("UTC").iloc[:, 0].asof(times).to_numpy().round()
    knots = TIMES_S[::CARBON_DRIFT_SLOTS]
    errors = np.interp(TIMES_S, knots, [draw.gauss(1, CARBON_ERROR) for _ in knots])
    forecast = (carbon * errors).round()
    supply = Supply(TIMES_S, 0 * TIMES_S, None, carbon, forecast_carbon_g_per_kwh=forecast)
    return times[0].timestamp(), supply


SUPPLIES = {
    "solar": cut_elia,
    "wind": cut_elia,
    "farm": cut_farm,
    "price": cut_price,
    "carbon": cut_carbon,
}


def nodes_for(cores: float) -> tuple[NodeGroup, ...]:
    each = math.ceil(cores / NODE_CPU / len(CURVES))
    return tuple(
        NodeGroup(name, each, NODE_CPU, NODE_GIB, PowerProfile(watts, 8, 189, 150, 10, 100))
        for name, watts in CURVES.items()
    )


def cut(data: Path, shape: Shape, log: Path, draw: random.Random) -> Scenario:
    jobs = cut_jobs(log, draw) if shape.has_jobs else ()
    services, usage = cut_services(data, draw.randint(*shape.services), draw)
    cores = sum(service.cpu for service in services) + ((read_log(log).cores or 0) if jobs else 0)
    source = draw.choice(shape.sources)
    start, supply = SUPPLIES[source](data, source, draw)
    scenario = Scenario(168, nodes_for(cores * 1.45), jobs, services, usage, start=start, pue=1.3)
    name = f"{shape.name}-{log.name.split('-')[0].lower() if jobs else source}"
    if supply.forecast_watts is None:
        return replace(scenario, name=name, supply=supply, objective=shape.objective)

    # The site's power is sized to the cluster, as its owner would have sized it.
    draw_watts = float(replay_preset(scenario, "autoscale").timeline.draw_watts.mean())
    scale = draw.uniform(*shape.renewable_share) * draw_watts / supply.renewable_watts.mean()
    supply = replace(
        supply,
        renewable_watts=(supply.renewable_watts * scale).round(),
        forecast_watts=(supply.forecast_watts * scale).round(),
    )
    battery = Battery(round(1.6 * draw_watts, -2), round(0.8 * draw_watts, -2), 0.9)
    return replace(
        scenario,
        name=name,
        supply=supply,
        battery=battery if shape.has_battery else None,
        grid_limit_watts=round(0.65 * draw_watts, -1) if shape.has_limit else math.inf,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=len(SHAPES))
    parser.add_argument("--seed", type=int, default=6)
    arguments = parser.parse_args()
    logs = sorted(arguments.data.glob("jobs/*.swf.gz"))
    for index in range(arguments.count):
        draw = random.Random(f"{arguments.seed} {index}")
        log = logs[(index + arguments.seed) % len(logs)]
        scenario = cut(arguments.data, SHAPES[index % len(SHAPES)], log, draw)
        folder = arguments.out / f"{arguments.seed}-{index:02}-{scenario.name}"
        write_scenario(scenario, folder)
        nodes, jobs = len(scenario.named_nodes()), len(scenario.jobs_to_run())
        print(
            f"{folder}: {nodes} nodes, {len(scenario.services)} services, {jobs} jobs", flush=True
        )


if __name__ == "__main__":
    main()
