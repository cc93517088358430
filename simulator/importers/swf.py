"""The Standard Workload Format of the Parallel Workloads Archive: one job a line, 18 fields."""

import csv
import io
import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from controller.files import name_of, read_text
from simulator.importers.assumptions import Consent, Window
from simulator.importers.imported import Imported, nothing_usable
from simulator.importers.joblog import Log, import_log, usable, without

FIELDS = 18
NUMBER, SUBMIT, RUNTIME, CORES, MEMORY_KB = 0, 1, 3, 4, 6
ASKED_CORES, ESTIMATE, ASKED_MEMORY_KB, STATUS, USER = 7, 8, 9, 10, 11
# A job that was checkpointed has a line for each part, besides the one for the whole.
PARTIAL_RUNS = (2, 3, 4)

_HEADER = re.compile(r"^[ \t]*;[ \t]*(UnixStartTime|MaxProcs):[ \t]*(\d{1,10})\b", re.MULTILINE)


def import_swf(path: Path, window: Window, consent: Consent, pod_cpu: int) -> Imported:
    return import_log(read_log(path), window, consent, pod_cpu)


def read_log(path: Path) -> Log:
    """The format writes -1 for what is unknown."""
    text, skipped = read_text(path), Counter[str]()
    fields = _fields(name_of(path), text, skipped)
    causes = {
        "with a field that is not a number": ~np.isfinite(fields).all(axis=1),
        "for a part of a job that has its own line": fields[STATUS].isin(PARTIAL_RUNS),
    }
    fields = without(fields, causes, skipped)
    cores = fields[CORES].where(fields[CORES] > 0, fields[ASKED_CORES])
    kilobytes = fields[ASKED_MEMORY_KB].where(fields[ASKED_MEMORY_KB] > 0, fields[MEMORY_KB])
    rows = {
        "name": [f"job-{number:.0f}" for number in fields[NUMBER]],
        "owner": [f"user-{user:.0f}" if user >= 0 else "" for user in fields[USER]],
        "submit_s": fields[SUBMIT],
        "runtime_s": fields[RUNTIME],
        "estimate_s": fields[ESTIMATE],
        "cpu": cores,
        "memory_gib": cores * (kilobytes / 2**20),
        "gpus": 0.0,
    }
    header = {name: int(value) for name, value in _HEADER.findall(text)}
    jobs = usable(pd.DataFrame(rows), skipped)
    return Log(name_of(path), jobs, skipped, header.get("UnixStartTime"), header.get("MaxProcs"))


def _fields(source: str, text: str, skipped: Counter[str]) -> pd.DataFrame:
    """The fields up to the user, of each whole line; NaN where one is not a number."""
    whole = io.StringIO()
    for line in text.split("\n"):
        if len(words := line.partition(";")[0].split(maxsplit=FIELDS)) == FIELDS:
            whole.write(" ".join(words[: USER + 1]) + "\n")
        elif words:
            skipped[f"without exactly {FIELDS} fields"] += 1
    if not whole.tell():
        raise nothing_usable(source, skipped)
    whole.seek(0)
    with warnings.catch_warnings(action="ignore"):  # about words among the numbers
        fields = pd.read_csv(whole, sep=" ", header=None, quoting=csv.QUOTE_NONE)
    return fields.apply(_numbers)


def _numbers(column: "pd.Series[float]") -> "pd.Series[float]":
    numbers = column if column.dtype.kind in "if" else column.map(str).str[:100]
    return pd.to_numeric(numbers, errors="coerce").astype(float)
