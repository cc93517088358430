"""Each table of the page. A table asks for the runs that it needs, which is how they are listed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.table.runs import BOUND, Figures, Run
from benchmarks.table.variants import FORECASTS, NO_CONSENT, OBJECTIVES
from policies.presets import PRESETS

NOT_RUN = "not run"


@dataclass(frozen=True)
class Tables:
    scenarios: Sequence[Path]
    unseen: Sequence[Path]
    figures: Callable[[Run], Figures | None]

    def all(self) -> dict[str, str]:
        return {
            "adaptive": self._conditions(self.scenarios),
            "unseen": self._conditions(self.unseen),
            "levers": self._levers(),
            "forecasts": self._forecasts(),
            "objectives": self._objectives(),
            "policies": self._policies(),
        }

    def _gap(self, run: Run) -> float | None:
        usual, bound = (self.figures(Run(run.scenario, name)) for name in ("autoscale", BOUND))
        own = self.figures(run)
        if not (own and usual and bound) or bound["grid_kwh"] is None:
            return None
        if own.get("jobs_unfinished", 0) > usual["jobs_unfinished"]:
            return None  # energy saved by leaving work undone is no saving
        return float(usual["grid_kwh"] - own["grid_kwh"]) / (usual["grid_kwh"] - bound["grid_kwh"])

    def _mean_gap(self, runs: Iterable[Run]) -> str:
        gaps = [self._gap(run) for run in runs]
        known = [gap for gap in gaps if gap is not None]
        return f"{fmean(known):.1%}" if known and len(known) == len(gaps) else ""

    def _conditions(self, scenarios: Sequence[Path]) -> str:
        rows = []
        for scenario in scenarios:
            own, usual = self.figures(Run(scenario)), self.figures(Run(scenario, "autoscale"))
            gap = self._mean_gap([Run(scenario)])
            if not (own and usual):
                rows.append([scenario.name, NOT_RUN])
                continue
            on_time = f"{own['jobs_on_time']:.2%} ({usual['jobs_on_time']:.2%})"
            rows.append(
                [
                    scenario.name,
                    gap or "none",
                    on_time if own["jobs"] else "",
                    f"{own['jobs_unfinished']} ({usual['jobs_unfinished']})" if own["jobs"] else "",
                    f"{own['service_qos']:.3%}",
                    f"{own['over_limit_kwh'] / own['energy_kwh']:.2%}",
                    f"{own['power_ons'] / own['node_days']:.2f}",
                    f"{own['service_evictions'] / max(own['service_days'], 1):.2f}",
                    f"{own['cpu_seconds']:.0f}",
                ]
            )
        rows.append(["Mean", self._mean_gap(map(Run, scenarios))])
        head = ["Scenario", "Gap closed", "On time (`autoscale`)", "Unfinished (`autoscale`)"]
        head += ["QoS", "Over the limit", "Cycles a node-day", "Evictions a service-day", "CPU s"]
        return _markdown(head, rows)

    def _by_scenario(self, title: str, rows: dict[str, Callable[[Path], Run]]) -> str:
        head = [title, *(scenario.name for scenario in self.scenarios), "Mean gap closed"]
        lines = []
        for label, run_on in rows.items():
            runs = [run_on(scenario) for scenario in self.scenarios]
            lines.append([label, *map(self._cell, runs), self._mean_gap(runs)])
        return _markdown(head, lines)

    def _cell(self, run: Run) -> str:
        """Grid kWh, and whatever the run did worse than is asked of `adaptive`."""
        own, usual = self.figures(run), self.figures(Run(run.scenario, "autoscale"))
        if not (own and usual):
            return NOT_RUN
        if run.policy == BOUND:
            return "none" if own["grid_kwh"] is None else f"{own['grid_kwh']:.0f}"
        unfinished = own["jobs_unfinished"] - usual["jobs_unfinished"]
        notes = {
            f"{own['jobs_on_time']:.1%} on time": own["jobs_on_time"]
            < usual["jobs_on_time"] - 0.002,
            f"{unfinished} unfinished": unfinished > 0,
            f"QoS {own['service_qos']:.2%}": own["service_qos"] < 0.999,
            f"{own['over_limit_kwh']:.1f} over": own["over_limit_kwh"] > 0.002 * own["energy_kwh"],
            "referee disagrees": bool(own.get("referee")),
        }
        worse = ", ".join(note for note, holds in notes.items() if holds)
        return f"{own['grid_kwh']:.0f}" + (f" ({worse})" if worse else "")

    def _policies(self) -> str:
        rows = {f"`{name}`": _runner(policy=name) for name in PRESETS}
        return self._by_scenario("Policy", {"Lower bound": _runner(policy=BOUND), **rows})

    def _levers(self) -> str:
        rows = {NO_CONSENT.capitalize(): _runner(variant=NO_CONSENT)}
        return self._by_scenario("`adaptive`", {"As shipped": Run, **rows})

    def _forecasts(self) -> str:
        return self._by_scenario("Forecast", {name: _runner(variant=name) for name in FORECASTS})

    def _objectives(self) -> str:
        scenario, energy = self.scenarios[0], next(iter(OBJECTIVES))
        runs = {"`autoscale`": Run(scenario, "autoscale", variant=energy)}
        runs |= {f"`adaptive`, {name}": Run(scenario, variant=name) for name in OBJECTIVES}
        rows = []
        for label, run in runs.items():
            own = self.figures(run)
            shown = (("grid_kwh", ".0f"), ("carbon_kg", ".1f"), ("jobs_on_time", ".2%"))
            rows.append(
                [label, *([format(own[key], how) for key, how in shown] if own else [NOT_RUN])]
            )
        return _markdown([f"{scenario.name}, grid only", "kWh", "Carbon, kg", "On time"], rows)


def _runner(**how: str) -> Callable[[Path], Run]:
    return lambda scenario: Run(scenario, **how)


def _markdown(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *(row + [""] * (len(head) - len(row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
