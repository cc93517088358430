"""Bitbrains traces (GWA-T-12): each virtual machine becomes a service with its CPU use.

They come as published, one file for each machine, or merged into one table with a column of CPU
percent for each, beside a list of the machines' sizes.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from controller.errors import UserError
from controller.tables import Table, read_table
from policies.model.arrays import Floats
from simulator.importers.assumptions import (
    EXAMPLE_NODES,
    HISTORY_SECONDS,
    OUTSIDE,
    Consent,
    Window,
    consent_notes,
    example_nodes,
)
from simulator.importers.imported import Imported, nothing_usable
from simulator.scenario.limits import MAX_AMOUNT, MAX_SERVICES, MAX_USAGE_CELLS, YEARS
from simulator.scenario.model import Scenario, Service, Usage, rows_at

SAMPLE_SECONDS = 300
TIME, CORES, PERCENT = "Timestamp [ms]", "CPU cores", "CPU usage [%]"
MEMORY_KB = "Memory capacity provisioned [KB]"
MERGED_TIME = "unix_time"
# Requests are not packed perfectly, and a real cluster has room to spare.
SPARE_FACTOR = 1.3


@dataclass(frozen=True, eq=False)
class VirtualMachine:
    service: Service
    times: Floats  # Unix seconds, rising
    cores_used: Floats


def import_bitbrains(
    paths: Sequence[Path], sizes: Path | None, window: Window, consent: Consent
) -> Imported:
    skipped: Counter[str] = Counter()
    files = list(_files(paths))
    if sizes:
        machines = [each for path in files for each in read_merged(path, sizes, skipped)]
    else:
        machines = [each for path in files if (each := _read_published(path, skipped))]
    if not machines:
        raise nothing_usable(paths[0], skipped)
    names = Counter(machine.service.name for machine in machines)
    if (most := names.most_common(1)[0])[1] > 1:
        raise UserError(f"{most[0]} is in more than one file; import one month at a time")

    first = min(machine.times[0] for machine in machines)
    start = float(round(first / SAMPLE_SECONDS) * SAMPLE_SECONDS + window.skip_s)
    left_s = max(machine.times[-1] for machine in machines) - start
    if left_s < -SAMPLE_SECONDS / 2:
        raise UserError(f"{paths[0]}: --skip goes past the end of the trace")
    hours = window.hours(left_s)
    history_s = min(window.skip_s, HISTORY_SECONDS) // SAMPLE_SECONDS * SAMPLE_SECONDS
    times_s = np.arange(-history_s, min(hours * 3600, left_s + SAMPLE_SECONDS / 2), SAMPLE_SECONDS)
    if len(machines) > MAX_SERVICES or len(machines) * len(times_s) > MAX_USAGE_CELLS:
        limit = f"{MAX_SERVICES:,} services or {MAX_USAGE_CELLS:,} samples"
        raise UserError(f"{paths[0]}: exceeds the limit of {limit}; take less with --span")
    for machine in machines:
        outside = abs(machine.times - start - times_s.mean()) > np.ptp(times_s) / 2 + SAMPLE_SECONDS
        skipped[OUTSIDE] += int(outside.sum())

    services = tuple(consent.service(machine.service) for machine in machines)
    cores, memory = sum(each.cpu for each in services), sum(each.memory_gib for each in services)
    scenario = Scenario(
        hours=hours,
        start=start,
        nodes=example_nodes(cores * SPARE_FACTOR, memory * SPARE_FACTOR, list(services)),
        services=services,
        usage=usage_of(machines, start, times_s),
    )
    notes = ["Across a gap in the samples, the last one holds.", *consent_notes((), services)]
    return Imported(scenario, +skipped, notes, [EXAMPLE_NODES])


def usage_of(machines: Sequence[VirtualMachine], start: float, times_s: Floats) -> Usage:
    """Machines are sampled a little apart, so each sample counts for the nearest row."""
    until = start + times_s + SAMPLE_SECONDS / 2
    columns = [machine.cores_used[rows_at(machine.times, until)] for machine in machines]
    return Usage(times_s, np.column_stack(columns).round(3))


def read_merged(path: Path, sizes: Path, skipped: Counter[str]) -> list[VirtualMachine]:
    table = read_table(path, required=(MERGED_TIME,))
    if not len(table):
        return []
    times = _unix_seconds(table, MERGED_TIME)
    listed = _sizes(sizes, datetime.fromtimestamp(float(np.median(times)), UTC))
    machines = []
    for name in table.columns:
        if name.casefold() == MERGED_TIME:
            continue
        if name not in listed:
            skipped[f"of machines that {sizes.name} gives no size for"] += len(table)
        elif machine := _machine(listed[name], times, table.numbers(name, math.nan), skipped):
            machines.append(machine)
    return machines


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        yield from (
            sorted([*path.glob("*.csv"), *path.glob("*.csv.gz")]) if path.is_dir() else [path]
        )


def _read_published(path: Path, skipped: Counter[str]) -> VirtualMachine | None:
    try:
        table = read_table(path, required=(TIME, CORES, PERCENT, MEMORY_KB))
    except UserError as error:
        if "column" not in str(error):
            raise
        raise UserError(f"{error}; a merged table needs --sizes") from error
    cores = table.amounts(CORES, MAX_AMOUNT, 0)
    kilobytes = table.amounts(MEMORY_KB, MAX_AMOUNT * 2**20, 0)
    if not cores.any():
        skipped["of machines that never had a core"] += len(table)
        return None
    stem = Path(path.name.removesuffix(".gz")).stem
    name = f"vm{stem}" if stem.isdigit() else stem
    service = Service(name, float(cores.max()), round(float(kilobytes.max()) / 2**20, 2))
    percent = table.numbers(PERCENT, math.nan) * (cores / service.cpu)  # it may have been resized
    return _machine(service, _unix_seconds(table, TIME), percent, skipped)


def _machine(
    service: Service, times: Floats, percent: Floats, skipped: Counter[str]
) -> VirtualMachine | None:
    sampled = percent >= 0
    skipped["with no CPU sample"] += int(np.count_nonzero(~sampled))
    if not sampled.any():
        return None
    order = times[sampled].argsort(kind="stable")
    used = np.minimum(percent[sampled], 100) / 100 * service.cpu
    return VirtualMachine(service, times[sampled][order], used[order])


def _unix_seconds(table: Table, column: str) -> Floats:
    """The published files say milliseconds and mean seconds; true milliseconds are read too."""
    times = table.numbers(column)
    times = np.where(times > YEARS[1], times / 1000, times)
    table.require(column, (times >= YEARS[0]) & (times <= YEARS[1]), "is not a Unix time")
    return times


def _sizes(path: Path, when: datetime) -> dict[str, Service]:
    table = read_table(path, required=("vm", "cores", "mem_provisioned_mib"))
    cores, mebibytes = table.numbers("cores", 0), table.numbers("mem_provisioned_mib", 0)
    usable = (cores > 0) & (cores <= MAX_AMOUNT) & (mebibytes >= 0) & (mebibytes <= MAX_AMOUNT)
    if "month" in table:
        usable &= np.isin(table.texts("month"), [f"{when.year}-{when.month}", f"{when:%Y-%m}"])
    return {
        name: Service(name, float(cores[row]), round(float(mebibytes[row]) / 1024, 2))
        for row, name in enumerate(table.texts("vm"))
        if usable[row]
    }
