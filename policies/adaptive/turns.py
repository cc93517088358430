"""From the program's totals to a start time for each job."""

import numpy as np

from policies.adaptive.program import Problem, Solution, slot_range
from policies.adaptive.work import Work
from policies.model.arrays import Floats, Ints, Mask
from policies.model.envelope import Envelope

MOST_BROUGHT_FORWARD = 200
# Waiting must save this share of a job's cost at the usual price.
LEAST_GAIN = 0.01


def share_out(
    work: Work, blocks: list[Ints], fluids: list[Ints], solution: Solution, edges: Floats
) -> Floats:
    """Share each group's cores out to its jobs, the most pressed first."""
    turns = work.latest.copy()
    turns[work.cores <= 0] = edges[0]
    for group, started in zip(blocks, solution.started, strict=True):
        left = group[work.latest[group].argsort(kind="stable")]
        first, _ = slot_range(work, edges)
        budget = 0.0
        for slot in np.flatnonzero(started > 1e-9):
            budget += started[slot]
            cores = np.where(first[left] <= slot, work.cores[left], 0.0)
            taken = (cores > 0) & (cores.cumsum() - cores / 2 <= budget)
            turns[left[taken]] = edges[slot]
            budget -= cores[taken].sum()
            left = left[~taken]
    for group, flowing in zip(fluids, solution.flowing, strict=True):
        order = group[work.latest[group].argsort(kind="stable")]
        needs = work.cores[order].cumsum() - work.cores[order] / 2
        if (most := flowing.max()) > 1e-9:
            turns[order] = edges[
                np.maximum.accumulate(flowing).searchsorted(np.minimum(needs, most))
            ]
    return np.clip(turns, work.release, work.latest)


def bring_forward(
    work: Work, turns: Floats, waiting: Mask, problem: Problem, planned: Floats, envelope: Envelope
) -> Floats:
    """Move each job to the earliest slot in which its power costs no more than at its turn.

    The program may trickle a job into a few spare cores. On a quiet cluster no more room is about
    to come free, so that turn would slide on with every plan.
    """
    edges, kind, turns, planned = problem.edges, problem.kinds[0], turns.copy(), planned.copy()
    held = np.flatnonzero(waiting & (turns > work.release))
    for job in held[turns[held].argsort(kind="stable")][:MOST_BROUGHT_FORWARD]:
        watts = envelope.pue * (kind.idle_watts + work.cores[job] * kind.watts_per_core_below)
        seconds = work.seconds[job].mean()
        starts = np.append(edges[(edges > work.release[job]) & (edges < turns[job])], turns[job])
        starts = np.append(work.release[job], starts)
        overlap = np.diff(np.clip(edges, starts[:, None], starts[:, None] + seconds))
        # `planned` has the job in it already, about its turn.
        others = planned - watts * overlap[-1] / np.diff(edges)
        grid = others + watts - problem.renewable_watts
        costs = overlap @ (problem.grid_cost * np.clip(grid / max(watts, 1e-9), 0, 1))
        within = overlap @ (grid > envelope.grid_limit_watts) == 0
        as_good = within & (costs <= costs[-1] + LEAST_GAIN * seconds)
        if as_good.any():
            first = as_good.argmax()
            turns[job], planned = starts[first], others + watts * overlap[first] / np.diff(edges)
    return turns
