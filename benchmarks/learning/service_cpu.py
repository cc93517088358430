"""How often services stay within their predicted CPU quantiles.

    python -m benchmarks.learning.service_cpu DATA/usage

Every Bitbrains machine of each month is fed as a service, starting cold. From the second day on,
the peak of each half hour is predicted as it opens, and 3 and 12 hours before.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from policies.estimate.learned import Learned
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from simulator.importers import bitbrains

SAMPLE, PER_SLOT, DAY = 300.0, 6, 288
LEADS = {"next half hour": 0, "in 3 h": 6, "in 12 h": 24}  # in half hours
ASKED_EVERY = 7  # half hours: a number that comes round to every time of day


def measure(path: Path) -> list[str]:
    machines = bitbrains.read_merged(path, path.parent / "bitbrains_rnd_vms.csv", Counter())
    start = np.ceil(min(machine.times[0] for machine in machines) / 1800) * 1800
    times = np.arange(0, max(machine.times[-1] for machine in machines) - start, SAMPLE)
    machines = [machine for machine in machines if len(machine.times) > 0.95 * len(times)]
    cores = bitbrains.usage_of(machines, start, times).cores
    pods = [Pod(each.service.name, each.service.cpu, 0, node="node") for each in machines]
    learned, cluster, covered, asked = Learned(), Cluster(), defaultdict(list), []
    for pod in pods:
        cluster.put_pod(pod)
    for row, now in enumerate((start + times).tolist()):
        # The half hour is opened first, so that none of its samples is in its own prediction.
        if row % (PER_SLOT * ASKED_EVERY) == 0 and DAY <= row < len(times) - DAY:
            cluster.record_use({})
            learned.observe(Snapshot(now, cluster, Envelope("site")))
            edges = now + np.arange(26) * 1800.0
            high = np.array([learned.cpu_ahead(pod, edges, 0.9) for pod in pods])
            asked.append(high[:, 0].sum())
            for name, lead in LEADS.items():
                peaks = cores[row + lead * PER_SLOT :][:PER_SLOT].max(axis=0)
                covered[name].append(np.mean(peaks <= high[:, lead] + 1e-9))
        cluster.record_use(dict(zip(cluster.pods, cores[row].tolist(), strict=True)))
        learned.observe(Snapshot(now + SAMPLE / 2, cluster, Envelope("site")))
    shares = [f"{np.mean(covered[name]):.1%}" for name in LEADS]
    totals = (sum(pod.cpu for pod in pods), np.mean(asked), cores.sum(axis=1).mean())
    return [path.name.split("_")[2], str(len(pods)), *shares, *(f"{each:.0f}" for each in totals)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    within = " | ".join(f"within 90%, {name}" for name in LEADS)
    print(f"| month | services | {within} | cores requested | at the 90% quantile | used |")
    print("|---" * 8 + "|")
    for path in sorted(parser.parse_args().folder.glob("*_cpu_pct.csv.gz")):
        print(f"| {' | '.join(measure(path))} |", flush=True)


if __name__ == "__main__":
    main()
