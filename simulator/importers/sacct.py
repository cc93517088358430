"""Slurm's accounting, as `sacct --parsable2` prints it: a row for each job and for each step."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from controller.errors import UserError
from controller.files import quoted
from controller.tables import Table, read_table, times
from policies.model.arrays import Floats
from simulator.importers.assumptions import Consent, Window
from simulator.importers.imported import Imported
from simulator.importers.joblog import Log, import_log, usable, without

COMMAND = "sacct -aXP -S now-30days -o JobID,User,Submit,Start,End,Timelimit,AllocTRES"
UNSET = {"", "unknown", "none", "unlimited", "partition_limit", "invalid"}
GIB = {"K": 2**-20, "M": 2**-10, "": 2**-10, "G": 1.0, "T": 2**10, "P": 2**20}
IN_UTC = "Its times are taken as UTC; if sacct ran in another zone, give --timezone."

_DURATION = re.compile(r"(?:(?:(\d{1,5})-)?(\d{1,6}):)?(\d\d?):(\d\d)(?:\.\d+)?", re.ASCII)
# Before Slurm 21.08, `c` or `n` says that memory is for each core or node.
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)([KMGTP]?)([cn]?)\??", re.ASCII)


def import_sacct(
    path: Path, window: Window, consent: Consent, pod_cpu: int, timezone: str | None = None
) -> Imported:
    zone = times.zone_named(timezone) if timezone else UTC
    try:
        table = read_table(path, required=("Submit", "Start"))
    except UserError as error:
        advice = f"; make the file with: {COMMAND}" if "column" in str(error) else ""
        raise UserError(f"{error}{advice}") from error
    imported = import_log(_log(table, zone), window, consent, pod_cpu)
    return replace(imported, notes=[*imported.notes, *([] if timezone else [IN_UTC])])


def _log(table: Table, zone: tzinfo) -> Log:
    ids = table.texts(_one_of(table, "JobID", "JobIDRaw", "Job ID"))
    submit, start = _moments(table, "Submit", zone), _moments(table, "Start", zone)
    runtime = _runtime(table, start, zone)
    first = float(np.nanmin(submit, initial=math.inf))
    cpu, memory_gib, gpus = _sizes(table)
    rows = pd.DataFrame({"name": [f"job-{each}" for each in ids], "submit_s": submit - first})
    rows = rows.assign(
        owner=table.texts("User" if "User" in table else "Account", ""),
        runtime_s=runtime,
        estimate_s=np.fmin(
            _parsed(table, "Timelimit", _seconds), 60 * _parsed(table, "TimelimitRaw", _count)
        ),
        cpu=cpu,
        memory_gib=memory_gib,
        gpus=gpus,
    )
    running = [state.upper() in ("RUNNING", "SUSPENDED") for state in table.texts("State", "")]
    ended = ~np.isnan(_moments(table, "End", zone)) if "End" in table else ~np.array(running, bool)
    causes = {
        "for steps of a job": np.array(["." in each for each in ids], bool),
        "with no job id": np.array([not each for each in ids], bool),
        "for jobs that never started": np.isnan(start),
        "for jobs that have not ended": ~ended,
    }
    skipped: Counter[str] = Counter()
    rows = usable(without(rows, causes, skipped), skipped)
    peak = partial(_peak, start[rows.index], runtime[rows.index])
    return Log(table.source, rows, skipped, first, peak(cpu[rows.index]), peak(gpus[rows.index]))


def _one_of(table: Table, *names: str) -> str:
    for name in names:
        if name in table:
            return name
    lacking = " or ".join(names)
    raise UserError(f"{table.source}: has no column {lacking}; make the file with: {COMMAND}")


def _moments(table: Table, column: str, zone: tzinfo) -> Floats:
    texts = table.texts(column)
    try:
        found = times.parse(texts)
    except times.AmbiguousDates:
        problem = "could have the day or the month first; set SLURM_TIME_FORMAT=standard"
        raise table.error(0, column, f"{quoted(texts[0])} {problem}") from None
    known = found["wall"].notna().to_numpy() | np.isin([text.lower() for text in texts], [*UNSET])
    table.require(column, known, f"is not {times.expected()}")
    return times.epoch_seconds(found, zone, in_order=False)


def _runtime(table: Table, start: Floats, zone: tzinfo) -> Floats:
    """Elapsed counts first, as it leaves out the time suspended and changes of the clocks."""
    column = _one_of(table, "ElapsedRaw", "Elapsed", "End")
    if column == "End":
        return _moments(table, column, zone) - start
    return _parsed(table, column, _seconds if column == "Elapsed" else _count)


def _sizes(table: Table) -> tuple[Floats, Floats, Floats]:
    """Cores, GiB and GPUs: what was allocated, or else what was asked for."""

    def tracked(name: str, parse: Callable[[str], float]) -> Floats:
        def amount(text: str) -> float:
            found = re.search(rf"(?:^|,){name}=([^,]*)", text)
            return parse(found[1]) if found else math.nan

        return _parsed(table, "AllocTRES" if "AllocTRES" in table else "ReqTRES", amount)

    column = _one_of(table, "AllocCPUS", "NCPUS", "AllocTRES", "ReqCPUS", "ReqTRES")
    cpu = tracked("cpu", _count) if column.endswith("TRES") else _parsed(table, column, _count)
    nodes = np.fmax(np.fmax(_parsed(table, "NNodes", _count), tracked("node", _count)), 1)
    suffix = np.array([text[-1:] for text in table.texts("ReqMem", "")], dtype=str)
    copies = np.select([suffix == "c", suffix == "n"], [cpu, nodes], 1)
    asked = copies * _parsed(table, "ReqMem", _gib)
    given = tracked("mem", _gib)
    gpus = np.fmax(tracked("gres/gpu", _count), tracked("gres/gpu:[^=,]*", _count))
    return cpu, np.where(np.isnan(given), asked, given), np.nan_to_num(gpus)


def _parsed(table: Table, column: str, parse: Callable[[str], float]) -> Floats:
    """NaN where the column is absent or its value is not set."""
    known = cache(lambda text: math.nan if text.lower() in UNSET else parse(text))
    return np.array(table.parsed(column, known), dtype=float)


def _seconds(text: str) -> float:
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError("is not a duration such as 1-12:00:00")
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _count(text: str) -> float:
    """Large counts are written like 2K."""
    if not (match := _SIZE.fullmatch(text)):
        raise ValueError("is not a number")
    return float(match[1]) * (GIB[match[2]] * 2**30 if match[2] else 1)


def _gib(text: str) -> float:
    if not (match := _SIZE.fullmatch(text)):
        raise ValueError("is not an amount of memory such as 16G")
    return float(match[1]) * GIB[match[2]]


def _peak(starts: Floats, lengths: Floats, amounts: Floats) -> float:
    """The most that was in use at once."""
    changes = pd.Series(np.append(amounts, -amounts), np.append(starts, starts + lengths))
    return float(np.max(changes.groupby(level=0).sum().cumsum().to_numpy(), initial=0))
