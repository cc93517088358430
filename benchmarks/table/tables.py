"""Each table of the page. A table asks for the runs that it needs, which is how they are listed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.table.runs import BOUND, Figures, Run
from benchmarks.table.variants import FORECASTS, NEW_USER
from policies.presets import PRESETS

NOT_RUN = "not run"
Row = list[str]


@dataclass(frozen=True)
class Tables:
    scenarios: Sequence[Path]
    figures: Callable[[Run], Figures | None]

    def saved(self) -> str:
        head = ["Week", "In", "`autoscale`", "`adaptive`", "Bound", "Saved", "Gap closed"]
        mean = ["Mean", *[""] * 5, self._mean_gap([Run(each) for each in self.scenarios])]
        return _markdown(head, [*self._rows(self._saved), mean])

    def harm(self) -> str:
        head = ["Week", "Jobs", "Late within estimate (`autoscale`)", "Unfinished", "Most pauses"]
        head += ["QoS", "Over the limit", "Cycles a node-day", "CPU s"]
        return _markdown(head, self._rows(self._harm))

    def new_user(self) -> str:
        head = ["Week", "Saved", "On time", "Unfinished", "QoS", "Over the limit"]
        return _markdown(head, self._rows(self._new_user, NEW_USER))

    def forecasts(self) -> str:
        rows = {name: {"variant": name} for name in FORECASTS}
        return self._by_scenario("Forecast", {"as published": {}, **rows})

    def policies(self) -> str:
        rows = {f"`{name}`": {"policy": name} for name in PRESETS}
        return self._by_scenario("Policy", {"Lower bound": {"policy": BOUND}, **rows})

    def _rows(self, cells: Callable[[Run, Figures, Figures], Row], variant: str = "") -> list[Row]:
        rows = []
        for scenario in self.scenarios:
            run = Run(scenario, variant=variant)
            own, usual = self.figures(run), self.figures(Run(scenario, "autoscale"))
            self.figures(Run(scenario, BOUND))  # so that it is listed before the others are made
            rows.append([run.week, *(cells(run, own, usual) if own and usual else [NOT_RUN])])
        return rows

    def _saved(self, run: Run, own: Figures, usual: Figures) -> Row:
        bound = self._cell(Run(run.scenario, BOUND))
        amounts = (f"{each['objective']:.1f}" for each in (usual, own))
        return [own["unit"], *amounts, bound, _share_saved(own, usual), self._mean_gap([run])]

    def _harm(self, run: Run, own: Figures, usual: Figures) -> Row:
        return [
            f"{own['jobs']:,}",
            f"{own['jobs_late_within_estimate']} ({usual['jobs_late_within_estimate']})",
            str(own["jobs_unfinished"]),
            str(own["most_evictions_of_a_job"]),
            *_service(own),
            f"{own['power_ons'] / own['node_days']:.2f}",
            f"{own['cpu_seconds']:.0f}",
        ]

    def _new_user(self, run: Run, own: Figures, usual: Figures) -> Row:
        on_time = f"{own['jobs_on_time']:.1%}" if own["jobs"] else ""
        return [_share_saved(own, usual), on_time, str(own["jobs_unfinished"]), *_service(own)]

    def _gap(self, run: Run) -> float | None:
        usual, bound = (self.figures(Run(run.scenario, name)) for name in ("autoscale", BOUND))
        own = self.figures(run)
        if not (own and usual and bound) or bound["objective"] is None:
            return None
        if own.get("jobs_unfinished", 0) > usual["jobs_unfinished"]:
            return None  # energy saved by leaving work undone is no saving
        gap = usual["objective"] - bound["objective"]
        return float(usual["objective"] - own["objective"]) / gap

    def _mean_gap(self, runs: list[Run]) -> str:
        known = [gap for run in runs if (gap := self._gap(run)) is not None]
        return f"{fmean(known):.0%}" if len(known) == len(runs) else ""

    def _by_scenario(self, title: str, rows: dict[str, dict[str, str]]) -> str:
        head = [title, *(Run(scenario).week for scenario in self.scenarios), "Mean gap closed"]
        lines = []
        for label, how in rows.items():
            runs = [Run(scenario, **how) for scenario in self.scenarios]
            lines.append([label, *map(self._cell, runs), self._mean_gap(runs)])
        return _markdown(head, lines)

    def _cell(self, run: Run) -> str:
        """The objective, and the ways in which the run served its users badly."""
        own, usual = self.figures(run), self.figures(Run(run.scenario, "autoscale"))
        if not (own and usual):
            return NOT_RUN
        if run.policy == BOUND:
            return "none" if own["objective"] is None else f"{own['objective']:.1f}"
        unfinished = own["jobs_unfinished"] - usual["jobs_unfinished"]
        less_punctual = own["jobs_on_time"] < usual["jobs_on_time"] - 0.002
        notes = {
            f"{own['jobs_on_time']:.1%} on time": less_punctual,
            f"{unfinished} unfinished": unfinished > 0,
            f"QoS {own['service_qos']:.2%}": own["service_qos"] < 0.999,
            f"{own['over_limit_kwh']:.1f} over": own["over_limit_kwh"] > 0.002 * own["energy_kwh"],
            "referee disagrees": bool(own.get("referee")),
        }
        worse = ", ".join(note for note, holds in notes.items() if holds)
        return f"{own['objective']:.1f}" + (f" ({worse})" if worse else "")


TABLES: dict[str, Callable[[Tables], str]] = {
    "saved": Tables.saved,
    "harm": Tables.harm,
    "new-user": Tables.new_user,
    "forecasts": Tables.forecasts,
    "policies": Tables.policies,
}


def _share_saved(own: Figures, usual: Figures) -> str:
    return f"{1 - own['objective'] / usual['objective']:.0%}"


def _service(own: Figures) -> Row:
    return [f"{own['service_qos']:.2%}", f"{own['over_limit_kwh'] / own['energy_kwh']:.2%}"]


def _markdown(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *(row + [""] * (len(head) - len(row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
