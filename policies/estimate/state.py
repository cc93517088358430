"""What was learned, as compressed JSON that fits a ConfigMap.

It holds observations and scores, never a fitted model: those are rebuilt from it, so the state
does not depend on a version of scikit-learn and holds nothing that runs.
"""

import json
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from policies.estimate import renewable, usage
from policies.estimate.jobs.history import Ended, Job
from policies.estimate.jobs.model import JobModel
from policies.estimate.nodes.examples import Regression
from policies.estimate.nodes.models import NodeModels
from policies.estimate.score import Score
from policies.model.arrays import Floats

VERSION = 1
MAX_BYTES = 700_000  # under the 1 MiB of a ConfigMap even in base64
MAX_UNPACKED_BYTES = 32_000_000
LARGEST, LARGEST_LOG_RATIO = 1e30, 70.0

# CPU is stored as one byte a slot: steps of 6% from a millicore up, and zero for unknown.
_STEP, _MILLICORE = math.log(1.06), 0.001

Document = dict[str, Any]


class UnreadableState(ValueError):
    """The stored state is damaged, or from a later version."""


def pack(describe: Callable[[float], Document]) -> bytes:
    """`describe` is asked for a shrinking share of the observations until they fit."""
    share = 1.0
    while True:
        text = json.dumps({"version": VERSION, **describe(share)}, separators=(",", ":"))
        packed = zlib.compress(text.encode())
        if len(packed) <= MAX_BYTES or share < 0.01:
            return packed
        share *= 0.9 * MAX_BYTES / len(packed)


def unpack(packed: bytes) -> Document:
    stream = zlib.decompressobj()
    text = stream.decompress(packed, MAX_UNPACKED_BYTES)
    if not stream.eof:
        raise UnreadableState(f"it is cut short, or unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
    document: Document = json.loads(text, parse_float=_sane, parse_constant=_sane)
    if document["version"] != VERSION:
        raise UnreadableState(f"it has version {document['version']}, and this reads {VERSION}")
    return document


def _sane(text: str | float) -> float:
    if not abs(number := float(text)) < LARGEST:
        raise UnreadableState(f"it holds the number {text}")
    return number


def _amounts(stored: list[Any]) -> Floats:
    amounts = np.array([float(each) for each in stored])
    if (amounts < 0).any():
        raise UnreadableState("it holds a negative amount")
    return amounts


def dump_score(score: Score) -> list[float | None]:
    return [score.samples, score.error, score.declared_error, score.coverage]


def load_score(score: Score, stored: list[Any]) -> None:
    samples, error, declared_error, coverage = stored
    score.samples, score.error = int(samples), float(error)
    score.declared_error = float(declared_error)
    score.coverage = None if coverage is None else float(coverage)


def dump_jobs(model: JobModel, share: float) -> Document:
    jobs = model.remembered()
    jobs = jobs[len(jobs) - math.ceil(share * len(jobs)) :]
    rows = [(*each.job, each.started_at, each.ended_at, round(each.outcome, 4)) for each in jobs]
    return {
        "score": dump_score(model.score),
        "calibration": model.calibration.counts.round(3).tolist(),
        "columns": list(zip(*rows, strict=True)),
    }


def load_jobs(model: JobModel, stored: Document) -> None:
    for owner, workload, *numbers in zip(*stored["columns"], strict=True):
        declared, estimate, cpu, memory, priority, created, *ending = map(float, numbers)
        job = Job(
            str(owner), str(workload), declared, estimate, cpu, memory, int(priority), created
        )
        ended = Ended(job, *ending)
        if declared <= 0 or abs(ended.outcome) > LARGEST_LOG_RATIO:
            raise UnreadableState("it holds an impossible job")
        model.restore(ended)
    model.calibration.set_counts(_amounts(stored["calibration"]))
    load_score(model.score, stored["score"])


def dump_usage(model: usage.UsageModel, share: float) -> Document:
    """Every workload keeps its latest slots, and all of them lose the oldest alike."""
    slot, slots = model.slot, math.ceil(share * usage.WEEK)
    workloads = {
        name: [week.declared.tolist(), _to_hex(week.peaks[-slots:]), _to_hex(week.means[-slots:])]
        for name, week in model.weeks(slot).items()
    }
    return {"slot": slot, "workloads": workloads}


def load_usage(stored: Document) -> usage.UsageModel:
    weeks = {
        name: usage.Usage(_amounts(declared), _from_hex(peaks), _from_hex(means))
        for name, (declared, peaks, means) in stored["workloads"].items()
    }
    return usage.UsageModel.replayed(weeks, int(stored["slot"]))


def dump_renewable(model: renewable.RenewableModel, share: float) -> Document:
    slots = math.ceil(share * renewable.PAST)
    measured, forecast = (
        [None if math.isnan(watts) else round(watts, 1) for watts in each[-slots:].tolist()]
        for each in model.past
    )
    scores = [dump_score(score) for score in model.scores]
    return {"slot": model.slot, "measured": measured, "forecast": forecast, "scores": scores}


def load_renewable(stored: Document) -> renewable.RenewableModel:
    model = renewable.RenewableModel(int(stored["slot"]))
    for past, name in zip(model.past, ("measured", "forecast"), strict=True):
        past[-len(stored[name]) :] = np.array(stored[name], dtype=float)
    for score, kept in zip(model.scores, stored["scores"], strict=True):
        load_score(score, kept)
    model.unfitted = renewable.REFIT_AFTER
    return model


def dump_nodes(models: NodeModels, share: float) -> Document:
    curves = models.watts.curves.items()
    return {
        "cpu": _dump_regression(models.cpu, share),
        "fulfilment": _dump_regression(models.fulfilment, share),
        "watts": [[stated, _dump_regression(curve, share)] for stated, curve in curves],
    }


def load_nodes(models: NodeModels, stored: Document) -> None:
    _load_regression(models.cpu, stored["cpu"])
    _load_regression(models.fulfilment, stored["fulfilment"])
    for stated, curve in stored["watts"]:
        _load_regression(models.watts.curve(tuple(map(float, stated))), curve)


def _dump_regression(model: Regression, share: float) -> Document:
    examples = list(model.examples)
    examples = examples[len(examples) - math.ceil(share * len(examples)) :]
    return {"score": dump_score(model.score), "examples": np.round(examples, 3).tolist()}


def _load_regression(model: Regression, stored: Document) -> None:
    for example in np.array(stored["examples"], dtype=float).tolist():
        model.keep(*map(_sane, example))
    load_score(model.score, stored["score"])


def _to_hex(cores: Floats) -> str:
    steps = np.round(np.log(np.maximum(cores, _MILLICORE) / _MILLICORE) / _STEP) + 1
    return np.nan_to_num(np.minimum(steps, 255)).astype(np.uint8).tobytes().hex()


def _from_hex(text: str) -> Floats:
    steps = np.frombuffer(bytes.fromhex(text).rjust(usage.WEEK, b"\0"), dtype=np.uint8)
    return np.where(steps > 0, _MILLICORE * np.exp((steps - 1.0) * _STEP), np.nan)
