"""Run Wattshed and kube-scheduler in turn, and then Wattshed on replayed large clusters.

    python -m benchmarks.scale [throughput] [latency] [admission] [large]

All four take about 25 minutes on two cores. Keep the machine quiet meanwhile.
"""

import argparse
import asyncio
import gc
import os
import sys

from benchmarks.scale import admission, large, latency, throughput
from benchmarks.scale.arena import open_arena

PARTS = ("throughput", "latency", "admission", "large")


async def run(arguments):
    parts = arguments.parts or PARTS
    if set(parts) - {"large"}:
        async with open_arena(arguments.nodes) as arena:
            if "throughput" in parts:
                await throughput.report(arena, arguments.pods, arguments.runs)
            if "latency" in parts:
                await latency.report(arena, arguments.seconds, arguments.runs)
            if "admission" in parts:
                await admission.report(arena, arguments.pods, arguments.rate, arguments.runs)
    if "large" in parts:
        await large.report(arguments.sizes, arguments.idle_seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--runs", type=int, default=3, help="of each scheduler in each case")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=3000, help="in a burst")
    parser.add_argument("--rate", type=int, default=100, help="pods a second in an admission run")
    parser.add_argument("--seconds", type=int, default=15, help="of each phase of a latency run")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5000], help="nodes replayed")
    parser.add_argument("--idle-seconds", type=int, default=60)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    sys.stdout.reconfigure(line_buffering=True)
    gc.set_threshold(1_000_000)  # a collection here would count as a scheduler's delay
    print(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.2f} beforehand")
    asyncio.run(run(arguments))


if __name__ == "__main__":
    main()
