"""Predicted renewable output against persistence and the raw forecast.

    python -m benchmarks.learning.nowcast DATA [--days 365] [--source S]... [--forecast KIND]...

Elia's measured output is fed every 15 minutes, starting cold, with the next 24 hours of its
day-ahead forecast. Each hour, the quarter hours that begin 1, 3 and 12 hours later are predicted.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.cut_scenarios import read_elia
from policies.estimate.learned import Learned
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope
from policies.model.series import Series
from policies.model.snapshot import Readings, Snapshot

STEP, DAY = 900.0, 96
LEADS = {"1 h": 4, "3 h": 12, "12 h": 48}
SOURCES = ("solar", "wind")
FORECASTS = {
    "as-published": lambda forecast: forecast,
    "30%-high": lambda forecast: forecast * 1.3,
    "2h-late": lambda forecast: np.roll(forecast, 8),
    "none": lambda forecast: None,
}


def errors(times: np.ndarray, measured: np.ndarray, forecast: np.ndarray | None) -> np.ndarray:
    """Mean absolute errors: a row for each lead, of persistence, the forecast and the model."""
    learned, cluster, leads, misses = Learned(), Cluster(), np.array([*LEADS.values()]), []
    for row, now in enumerate(times[: -DAY - 1].tolist()):
        ahead = None
        if forecast is not None:
            ahead = Series(times[row : row + DAY + 1], forecast[row : row + DAY])
        envelope, watts = Envelope("site", ahead), float(measured[row])
        learned.observe(Snapshot(now, cluster, envelope, Readings(watts)))
        if learned.training_due:
            learned.train()
        if row % 4 == 0:
            predicted = learned.renewable_ahead(envelope, watts, times[row : row + DAY])[leads]
            raw = np.full(len(leads), np.nan) if forecast is None else forecast[row + leads]
            said = np.column_stack([np.full(len(leads), watts), raw, predicted])
            misses.append(np.abs(said - measured[row + leads, None]))
    return np.mean(misses, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--year", type=int, default=2024)
    parser.add_argument("--first-day", type=int, default=0)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--forecast", action="append", choices=FORECASTS)
    parser.add_argument("--source", action="append", choices=SOURCES)
    arguments = parser.parse_args()
    leads = " | ".join(f"{name}: persistence / forecast / learned" for name in LEADS)
    print(f"| source | forecast | {leads} |\n{'|---' * 5}|")
    for source in arguments.source or SOURCES:
        table = read_elia(arguments.data, source, arguments.year).resample("15min").ffill()
        table = table[arguments.first_day * DAY :][: arguments.days * DAY]
        times = table.index[0].timestamp() + np.arange(len(table)) * STEP
        measured, forecast, _ = table.to_numpy().T
        for kind in arguments.forecast or FORECASTS:
            shares = errors(times, measured, FORECASTS[kind](forecast)) / measured.mean()
            cells = [" / ".join(f"{share:.1%}" for share in row) for row in shares]
            print(
                f"| {source} | {kind} | {' | '.join(cells).replace('nan%', 'none')} |", flush=True
            )


if __name__ == "__main__":
    main()
