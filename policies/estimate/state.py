"""What was learned, as compressed JSON that fits a ConfigMap.

It holds observations and scores, never a fitted model: those are rebuilt from it, so the state
does not depend on a version of scikit-learn and holds nothing that runs. Each record is
read by itself, so a bad one loses nothing else.
"""

import json
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from policies.estimate import arrivals, renewable, usage
from policies.estimate.heat.dynamics import AHEAD, PAST, Windows
from policies.estimate.heat.kind import Kind, Kinds
from policies.estimate.jobs.history import Ended, Submission
from policies.estimate.jobs.model import JobModel
from policies.estimate.nodes.examples import Regression
from policies.estimate.nodes.models import NodeModels
from policies.estimate.score import Score
from policies.model.arrays import Floats

VERSION = 1
MAX_BYTES = 700_000  # under the 1 MiB of a ConfigMap even in base64
MAX_UNPACKED_BYTES = 32_000_000
LARGEST = 1e30
# Of temperature models, so that many kinds of machine do not crowd out the jobs.
MAX_KINDS, MAX_WINDOWS = 32, 2400
_WINDOW_STEPS = np.array([[0.1], [0.001], [0.1]])  # in °C, of the load, in °C

# CPU is stored as one byte a slot: steps of 6% from a millicore up, and zero for unknown.
_STEP, _MILLICORE = math.log(1.06), 0.001

Document = dict[str, Any]


class UnreadableState(ValueError):
    """The stored state is damaged, or from a later version."""


class LaterState(UnreadableState):
    """A later version wrote it, and will want it again after a rollback."""


class Losses(list[str]):
    """What could not be read, and why."""

    @contextmanager
    def skipping(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # damage can show as any error, down to one in a fit
            self.append(f"{what}: {error}")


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
    """Raises `UnreadableState`."""
    try:
        stream = zlib.decompressobj()
        text = stream.decompress(packed, MAX_UNPACKED_BYTES)
        if not stream.eof:
            raise ValueError(f"it is cut short, or unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
        document: Document = json.loads(text)
        version = int(document["version"])
    except (zlib.error, ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise UnreadableState(f"the learned state cannot be read: {error}") from error
    if version != VERSION:
        raise (LaterState if version > VERSION else UnreadableState)(
            f"the learned state cannot be read: it has version {version}, and this reads {VERSION}"
        )
    return document


def _sane(stored: Any) -> float:
    if not abs(number := float(stored)) < LARGEST:
        raise ValueError(f"it holds the number {stored}")
    return number


def _amounts(stored: list[Any], length: int) -> Floats:
    amounts = np.array([_sane(each) for each in stored])
    if len(amounts) != length or (amounts < 0).any():
        raise ValueError(f"it does not hold {length} amounts")
    return amounts


def dump_score(score: Score) -> list[float | None]:
    return [score.samples, score.error, score.declared_error, score.coverage]


def load_score(score: Score, stored: list[Any]) -> None:
    samples, error, declared_error = map(_sane, stored[:3])
    score.coverage = None if stored[3] is None else _sane(stored[3])
    score.samples, score.error, score.declared_error = int(samples), error, declared_error


def dump_jobs(model: JobModel, share: float) -> Document:
    jobs = model.remembered()
    jobs = jobs[len(jobs) - math.ceil(share * len(jobs)) :]
    rows = [(*each.job, each.started_at, each.ended_at, round(each.outcome, 4)) for each in jobs]
    return {
        "score": dump_score(model.score),
        "calibration": model.calibration.counts.round(3).tolist(),
        "columns": list(zip(*rows, strict=True)),
    }


def load_jobs(model: JobModel, stored: Document, losses: Losses) -> None:
    for row in zip(*stored["columns"], strict=True):
        with losses.skipping("a job"):
            model.restore(_ended(*row))
    model.calibration.set_counts(_amounts(stored["calibration"], len(model.calibration.counts)))
    load_score(model.score, stored["score"])


def _ended(owner: object, workload: object, *numbers: object) -> Ended:
    declared, estimate, cpu, memory, priority, created, *ending = map(_sane, numbers)
    asked = declared, estimate, cpu, memory, int(priority), created
    ended = Ended(Submission(str(owner), str(workload), *asked), *ending)
    if not ended.plausible:
        raise ValueError("it took nothing like what it declared")
    return ended


def dump_usage(model: usage.UsageModel, share: float) -> Document:
    """Every workload keeps its latest slots, and all of them lose the oldest alike."""
    slot, slots = model.slot, math.ceil(share * usage.WEEK)
    workloads = {
        name: [week.declared.tolist(), _to_hex(week.peaks[-slots:]), _to_hex(week.means[-slots:])]
        for name, week in model.weeks(slot).items()
    }
    return {"slot": slot, "workloads": workloads}


def load_usage(stored: Document, losses: Losses) -> usage.UsageModel:
    weeks = {}
    for name, week in stored["workloads"].items():
        with losses.skipping(f"the CPU use of {name}"):
            declared, peaks, means = week
            day = _amounts(declared, usage.DAY)
            weeks[name] = usage.Usage(day, _from_hex(peaks), _from_hex(means))
    return usage.UsageModel.replayed(weeks, int(_sane(stored["slot"])))


def dump_renewable(model: renewable.RenewableModel, share: float) -> Document:
    slots = math.ceil(share * renewable.PAST)
    measured, forecast = (
        [None if math.isnan(watts) else round(watts, 1) for watts in each[-slots:].tolist()]
        for each in model.past
    )
    scores = [dump_score(score) for score in model.scores]
    return {"slot": model.slot, "measured": measured, "forecast": forecast, "scores": scores}


def load_renewable(stored: Document) -> renewable.RenewableModel:
    model = renewable.RenewableModel(int(_sane(stored["slot"])))
    for past, name in zip(model.past, ("measured", "forecast"), strict=True):
        watts = np.array(stored[name], dtype=float)
        past[-len(watts) :] = np.where(np.abs(watts) < LARGEST, watts, np.nan)
    for score, kept in zip(model.scores, stored["scores"], strict=True):
        load_score(score, kept)
    model.unfitted = renewable.REFIT_AFTER
    return model


def dump_arrivals(model: arrivals.ArrivalModel) -> Document:
    return {
        "times": [model.since, model.counted_at],
        "core_seconds": model.core_seconds.tolist(),
        "sums": [model.run_seconds, model.slack_seconds],
    }


def load_arrivals(stored: Document) -> arrivals.ArrivalModel:
    since, counted_at = map(_sane, stored["times"])
    by_hour = _amounts(stored["core_seconds"], arrivals.HOURS)
    return arrivals.ArrivalModel(since, counted_at, by_hour, *_amounts(stored["sums"], 2).tolist())


def dump_nodes(models: NodeModels, share: float) -> Document:
    curves = models.watts.curves.items()
    return {
        "cpu": _dump_regression(models.cpu, share),
        "fulfilment": _dump_regression(models.fulfilment, share),
        "watts": [[stated, _dump_regression(curve, share)] for stated, curve in curves],
    }


def load_nodes(models: NodeModels, stored: Document, losses: Losses) -> None:
    for name, model in (("cpu", models.cpu), ("fulfilment", models.fulfilment)):
        with losses.skipping(f"the nodes' {name}"):
            _load_regression(model, stored[name], losses)
    for profile in stored["watts"]:
        with losses.skipping("a power curve"):
            stated, curve = profile
            _load_regression(models.watts.curve(tuple(map(_sane, stated))), curve, losses)


def _dump_regression(model: Regression, share: float) -> Document:
    examples = list(model.examples)
    examples = examples[len(examples) - math.ceil(share * len(examples)) :]
    return {"score": dump_score(model.score), "examples": np.round(examples, 3).tolist()}


def _load_regression(model: Regression, stored: Document, losses: Losses) -> None:
    for example in np.array(stored["examples"], dtype=float).tolist():
        with losses.skipping("a sample of a node"):
            model.keep(*map(_sane, example))
    load_score(model.score, stored["score"])


def dump_temperatures(kinds: Kinds, share: float) -> Document:
    taught = [name for name, kind in kinds.items() if kind.windows]
    latest = sorted(taught, key=lambda name: -kinds[name].seen_at)[:MAX_KINDS]
    most = math.ceil(share * MAX_WINDOWS / max(len(latest), 1))
    return {name: _dump_kind(kinds[name], most) for name in latest}


def _dump_kind(kind: Kind, most: int) -> Document:
    steps = np.round(np.array(kind.windows)[-most:] / _WINDOW_STEPS).astype(int)
    changes = np.diff(steps, prepend=0).tolist()  # which compress better than the values
    return {"score": dump_score(kind.score), "seen_at": kind.seen_at, "windows": changes}


def load_kind(stored: Document) -> Kind:
    windows = np.array(stored["windows"], dtype=float).cumsum(axis=-1) * _WINDOW_STEPS
    if windows.shape[1:] != (3, PAST + AHEAD) or not (np.abs(windows) < 1000).all():
        raise ValueError("it does not hold stretches of temperatures")
    kind = Kind()
    kind.add(Windows(*windows.swapaxes(0, 1)))
    load_score(kind.score, stored["score"])
    kind.seen_at = _sane(stored["seen_at"])
    return kind


def _to_hex(cores: Floats) -> str:
    steps = np.round(np.log(np.maximum(cores, _MILLICORE) / _MILLICORE) / _STEP) + 1
    return np.nan_to_num(np.minimum(steps, 255)).astype(np.uint8).tobytes().hex()


def _from_hex(text: str) -> Floats:
    steps = np.frombuffer(bytes.fromhex(text).rjust(usage.WEEK, b"\0"), dtype=np.uint8)
    return np.where(steps > 0, _MILLICORE * np.exp((steps - 1.0) * _STEP), np.nan)[-usage.WEEK :]
