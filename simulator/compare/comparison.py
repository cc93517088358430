"""The results of several policies, and which one is measured against which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from controller.errors import UserError
from policies.model.envelope import Objective
from policies.presets import BASELINES, DEFAULT_POLICY, PRESETS
from simulator.replay.result import Result
from simulator.scenario.model import Scenario

USUAL_BASELINE = "autoscale"
OBJECTIVE_KEYS = {
    Objective.GRID_ENERGY: "grid_kwh",
    Objective.CARBON: "carbon_kg",
    Objective.COST: "cost",
}


@dataclass(frozen=True)
class Comparison:
    scenario: Scenario
    results: Mapping[str, Result]  # by policy
    subject: str  # the policy that a report is about
    baseline: str
    bound: float | None = None  # on the objective

    @property
    def objective_key(self) -> str:
        return "bill" if self.scenario.pays_for_peak else OBJECTIVE_KEYS[self.scenario.objective]

    def gap_closed(self, policy: str) -> float | None:
        """How far a policy goes from the baseline to the bound, in the objective."""
        if self.bound is None:
            return None
        usual = self.figure(self.baseline, self.objective_key)
        gap = usual - self.bound
        return (usual - self.figure(policy, self.objective_key)) / gap if gap > 1e-6 else None

    def figure(self, policy: str, key: str) -> float:
        return self.results[policy].summary[key] or 0.0

    def shortfalls(self, policy: str) -> list[str]:
        """The ways in which a policy serves its users worse than the baseline does."""

        def more(key: str) -> float:
            return self.figure(policy, key) - self.figure(self.baseline, key)

        found = []
        for key, words in (("jobs_unfinished", "unfinished"), ("jobs_late", "late")):
            if (jobs := round(more(key))) > 0:
                found.append(f"{jobs:,} more {'job' if jobs == 1 else 'jobs'} {words}")
        if (lost := -more("service_qos")) >= 0.00005:
            found.append(f"service QoS {lost * 100:.2f} points lower")
        return found


def chosen_policies(asked: Sequence[str]) -> list[str]:
    """Each of `asked` is a name, several with commas between, or `all`."""
    names = [name.strip() for each in asked for name in each.split(",")]
    if "all" in names:
        names = [*BASELINES, *PRESETS]
    return list(dict.fromkeys(names or [*BASELINES, DEFAULT_POLICY]))


def check_policies(names: Sequence[str]) -> None:
    for name in names:
        if name not in PRESETS:
            raise UserError(f"there is no policy {name!r}; choose from {', '.join(PRESETS)}")


def baseline_for(subject: str) -> str:
    """A well-tuned usual setup, which is itself measured against Kubernetes' default."""
    return "spread" if subject == USUAL_BASELINE else USUAL_BASELINE


def subject_among(policies: Sequence[str], baseline: str) -> str:
    """The default policy if it is there, else the last that is not the baseline."""
    others = [name for name in policies if name != baseline] or [baseline]
    return DEFAULT_POLICY if DEFAULT_POLICY in others else others[-1]
