"""Compare Wattshed's placement rules with the real kube-scheduler's on generated cases.

    python -m benchmarks.differential [--clusters 24] [--first-seed 0]

Each seed gives a cluster of six nodes and 25 pods that are offered to it. Exits 1 if the two
disagree on any of them.
"""

import argparse
import json
import re
import sys
from collections import Counter

from tests.e2e.placement.comparison import compare, still_cluster
from tests.e2e.placement.worlds import NODES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clusters", type=int, default=24)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    cases = []
    with still_cluster() as cluster:
        print("Kubernetes", cluster.request("GET", "/version")["gitVersion"])
        for seed in range(options.first_seed, options.first_seed + options.clusters):
            found = compare(cluster, seed)
            print(f"seed {seed}: {sum(case.agrees for case in found)}/{len(found)}", flush=True)
            for case in found:
                if not case.agrees:
                    print(json.dumps(case._asdict(), default=sorted), flush=True)
            cases += found

    groups = [case for case in cases if len(case.chosen) > 1]
    figures = {
        "cases": len(cases),
        "in which the pod fits": sum(case.found_a_node for case in cases),
        "verdicts on a pod and a node": len(cases) * len(NODES),
        "that accept": sum(len(case.theirs) for case in cases),
        "cycles that placed several replicas": len(groups),
        "cases asked again": sum(case.asked_again for case in cases),
        "disagreements": sum(not case.agrees for case in cases),
    }
    refusals: Counter[str] = Counter()
    for case in cases:
        for count, reason in re.findall(r"(\d+) ([^,]+)", case.why_not):
            refusals[re.sub(r" \S*/data-\d", "", reason)] += int(count)
    for name, count in figures.items():
        print(f"{count:6} {name}")
    print("Nodes refused, by the first rule that refused them:")
    for reason, count in refusals.most_common():
        print(f"{count:6} {reason}")
    return bool(figures["disagreements"])


if __name__ == "__main__":
    sys.exit(main())
