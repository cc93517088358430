"""The inputs that cost a careless parser the most, each refused under a cap on memory and CPU.

    python -m tests.bad_input.worst

It runs as a process of its own, since the caps cannot be lifted again.
"""

import gzip
import resource
import tempfile
import time
from pathlib import Path

from controller.errors import UserError
from controller.forecasts.files.options import ReadOptions
from controller.forecasts.files.reading import read_forecast
from simulator.scenario.reader import read_scenario
from tests.controller.cache import objects
from wattshed.plan.candidates import read_candidates

MIB = 2**20
MAX_BYTES, MAX_CPU_SECONDS = 512 * MIB, 30
LARGEST_ANNOTATION = 256 * 1024 - 200  # the API server limits all of them together, with keys


def alias_bomb(merged=False):
    """A few hundred bytes that stand for a thousand million values."""
    levels = ["a0: &a0 {k: v}"]
    for level in range(1, 10):
        copies = f"[{', '.join([f'*a{level - 1}'] * 10)}]"
        levels.append(f"a{level}: &a{level} " + (f"{{<<: {copies}}}" if merged else copies))
    return "\n".join(levels)


# The annotation, its value, and what its owner is told.
ANNOTATIONS = {
    "a 256 KB annotation": ("phases", "[" * LARGEST_ANNOTATION, "longer than 8192 characters"),
    "an alias bomb in an annotation": ("phases", alias_bomb(), "YAML aliases"),
    "NaN in an annotation": ("min-cpu", "NaN", "is not a quantity"),
    "a due date in the year 9999": ("due", "9999-12-31T23:59:59Z", "more than 366 days"),
}
DOCUMENTS = [
    ("an alias bomb", alias_bomb(), "aliases"),
    ("a merge-key bomb", alias_bomb(merged=True), "aliases"),
    ("a list that holds itself", "nodes: &a [*a]", "aliases"),
    ("nesting 500,000 deep", "[" * 500_000, "nesting"),
]


def _annotated(annotations):
    pod, problems = objects.seen(objects.pod(owner="Job/j", wattshed={"due": "8h"} | annotations))
    return problems[0] if problems and not pod.may_wait else f"accepted, but for {len(problems)}"


def _refusal(read, path):
    try:
        read(path)
    except UserError as error:
        return str(error).removeprefix(str(path))
    return "accepted"


def _cases(folder):
    def file(name, read, *chunks):
        with (gzip.open if name.endswith(".gz") else open)(folder / name, "wb") as written:
            written.writelines(chunks)
        return lambda: _refusal(read, folder / name)

    def forecast(path):
        return read_forecast(path, ReadOptions())

    def envelopes(path):
        return read_candidates([path])

    for name, (key, text, said) in ANNOTATIONS.items():
        yield name, lambda key=key, text=text: _annotated({key: text}), said
    unknown = {f"min-cpu{number}": "" for number in range(LARGEST_ANNOTATION // 25)}
    yield "256 KB of unknown annotations", lambda: _annotated(unknown), "accepted, but for 3"
    for name, text, said in DOCUMENTS:
        yield f"{name} in a scenario", file("s.yaml", read_scenario, text.encode()), said
        yield f"{name} in an envelope", file("e.yaml", envelopes, text.encode()), said
    head, row = b"time,watts\n", b"2027-06-01T06:00:00Z,300\n"
    nan = b"2027-06-01T07:00:00Z,NaN\n2027-06-01T08:00:00Z,1\n"
    yield "NaN in a forecast", file("nan.csv", forecast, head, row, nan), "line 3"
    yield "a forecast of 600,000 rows", file("long.csv", forecast, head, row * 600_000), "250,000"
    yield "a forecast of 50 MB", file("big.csv", forecast, head, row * 2_000_000), "16 MiB"
    zipped = file("small.csv.gz", forecast, head, *[b"0" * MIB] * 100)
    yield "a forecast that unpacks to 100 MB", zipped, "16 MiB"


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))
    print("| Input | CPU ms | Answer |\n|---|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, attempt, said in _cases(Path(folder)):
            started = time.process_time()
            answer = attempt()
            print(f"| {name} | {(time.process_time() - started) * 1000:.1f} | {answer[:110]} |")
            assert said in answer, answer
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB")


if __name__ == "__main__":
    main()
