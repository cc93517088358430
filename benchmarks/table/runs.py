"""One simulated run, with its figures kept in a folder so that a stopped table can be resumed."""

import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.table.referee import disagreements
from benchmarks.table.variants import VARIANTS
from policies.model.envelope import Objective
from simulator.bound.foresight import lower_bound
from simulator.compare.comparison import OBJECTIVE_KEYS
from simulator.replay.run import replay_preset
from simulator.scenario.reader import SETTINGS_FILE, read_scenario

BOUND = "bound"
UNITS = {Objective.GRID_ENERGY: "grid kWh", Objective.CARBON: "kg CO2", Objective.COST: "cost"}
Figures = dict[str, Any]


@dataclass(frozen=True)
class Run:
    scenario: Path
    policy: str = "adaptive"
    variant: str = ""

    @property
    def week(self) -> str:
        """The scenario's name, without the seed and the number that it was cut with."""
        return self.scenario.name.lstrip("0123456789-")

    @property
    def name(self) -> str:
        parts = (self.scenario.name, self.policy, self.variant)
        return re.sub(r"[^\w.]+", "-", ".".join(filter(None, parts)))

    def kept(self, folder: Path) -> Figures | None:
        path = folder / f"{self.name}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def make(self, folder: Path, referee: Path | None) -> None:
        (folder / f"{self.name}.json").write_text(json.dumps(self._figures(referee)))

    def _figures(self, referee: Path | None) -> Figures:
        scenario = read_scenario(self.scenario)
        if self.variant:
            scenario = VARIANTS[self.variant](scenario)
        if self.policy == BOUND:
            return {"objective": lower_bound(scenario)}
        began = time.process_time()
        result = replay_preset(scenario, self.policy)
        days = scenario.hours / 24
        figures: Figures = {
            **result.summary,
            "objective": result.summary[OBJECTIVE_KEYS[scenario.objective]],
            "unit": UNITS[scenario.objective],
            "cpu_seconds": time.process_time() - began,
            "node_days": len(scenario.named_nodes()) * days,
        }
        if referee and not self.variant:
            figures["referee"] = disagreements(referee, self.scenario / SETTINGS_FILE, result)
        return figures
