"""Small scenarios, and a way to replay them with given actions instead of a policy."""

import random

import numpy as np

from policies.framework.transaction import Transaction
from policies.model.node import PowerProfile
from policies.model.snapshot import Snapshot
from simulator.replay.view import UNRESTRICTED, Outlook
from simulator.replay.world import World
from simulator.scenario.model import Job, NodeGroup, Scenario, Service, Supply, Usage

HOUR = 3600
# 100 W idle and 25 W a core; 10 W off; boots for 150 s at 150 W and stops for 30 s at 80 W.
LINEAR = PowerProfile((100, 200), 10, 150, 150, 30, 80)


def nodes(count=1, cpu=4, profile=LINEAR, name="n", **more):
    return (NodeGroup(name, count, cpu, 16, profile, **more),)


def supply(times, **columns):
    columns = {"renewable_watts": [0] * len(times), **columns}
    arrays = {name: np.array(values, dtype=float) for name, values in columns.items()}
    return Supply(np.array(times, dtype=float), **arrays)


def usage(rows):
    """From {time: [cores of each service]}."""
    return Usage(np.array(list(rows), dtype=float), np.array(list(rows.values()), dtype=float))


def played(scenario, script):
    """Replay {minute: [actions]}. The guard must accept every one."""

    world = World(scenario)
    outlook = Outlook(scenario, UNRESTRICTED)
    for step in range(scenario.steps):
        world.begin_step()
        transaction = Transaction(Snapshot(world.now, world.cluster, outlook.at(step)))
        for action in script.get(step, ()):
            assert transaction.propose(action), transaction.refused
        world.carry_out(transaction.actions)
        world.end_step()
    return world.result()


def morning(hours=2.0, seed=1):
    """A little of everything on four nodes, with history, while the sun comes up."""
    draw = random.Random(seed)
    jobs = []
    for index in range(40):
        submit_s = draw.uniform(-6 * HOUR, -HOUR) if index < 26 else draw.uniform(0, hours * HOUR)
        job = Job(
            name=f"job-{index}",
            owner=f"team-{index % 2}",
            submit_s=round(submit_s),
            runtime_s=draw.randrange(300, 1500),
            estimate_s=1800,
            due_s=round(submit_s) + draw.choice((2400, 2 * HOUR)),
            cpu=2,
            min_cpu=draw.choice((None, 0.5)),
            memory_gib=1,
            phases=((0.5, 1.0), (0.5, 0.5)),
            interruptible=index % 3 == 0,
        )
        jobs.append(job)
    times = range(-6 * HOUR, int(hours * HOUR), 300)
    quarters = range(0, 30 * HOUR, 900)
    sun = [min(time / 8, 600) for time in quarters]
    return Scenario(
        hours=hours,
        nodes=nodes(4),
        jobs=tuple(jobs),
        services=(Service("web", 2, 1, min_cpu=0.2), Service("db", 1, 1)),
        usage=usage({time: [draw.uniform(0.2, 0.8), 0.5] for time in times}),
        supply=supply(
            quarters,
            renewable_watts=[watts * draw.uniform(0.7, 1.1) for watts in sun],
            forecast_watts=sun,
            carbon_g_per_kwh=[draw.uniform(100, 400) for _ in sun],
            price_per_kwh=[draw.uniform(-0.05, 0.3) for _ in sun],
        ),
        grid_limit_watts=450,
        pue=1.1,
    )
