"""Feed damaged input to every parser that Wattshed has.

    python -m benchmarks.fuzz [PARSER...] [--seconds 20] [--seed 0]

An input that draws a new kind of refusal is kept and damaged further. Exits 1 if a parser raises
anything but a one-line refusal, warns, returns a number that is not finite, takes over five CPU
seconds, or needs over 1 GiB.
"""

import argparse
import logging
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from random import Random

from tests.bad_input.parsers import PARSERS, check, damaged

MAX_BYTES, MAX_CPU_SECONDS = 2**30, 5


class TooSlow(BaseException):
    """Not an Exception, so that no parser turns it into a refusal."""


def _interrupt(*_: object) -> None:
    raise TooSlow


def fuzz(name: str, seconds: float, random: Random, folder: Path) -> int:
    """Print one row of the table, and each kind of failure with its input. Returns their count."""
    parser = PARSERS[name]
    samples = [sample.encode() for sample in parser.samples]
    check(parser, samples[0], folder)  # late imports are not the input's cost
    refusals: dict[str, bytes] = {}
    failures: dict[str, bytes] = {}
    inputs, accepted, slowest, end = 0, 0, 0.0, time.process_time() + seconds
    while (started := time.process_time()) < end:
        parents = samples if random.random() < 0.7 else [*samples, *refusals.values()]
        content = damaged(random, random.choice(parents))
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
        try:
            message = check(parser, content, folder)
        except (Exception, TooSlow) as error:
            failures.setdefault(_where(error), content)
        else:
            accepted += message is None
            if message is not None:
                refusals.setdefault(re.sub(r"""'.*'|".*"|\d+""", "", message)[-40:], content)
        signal.setitimer(signal.ITIMER_PROF, 0)
        inputs, slowest = inputs + 1, max(slowest, time.process_time() - started)
    row = f"| {name} | {inputs:,} | {accepted:,} | {slowest * 1000:.0f} | {len(failures)} |"
    print(row, flush=True)
    for where, content in failures.items():
        shortened = re.sub(rb"(.)\1{40,}", rb"\1\1\1...", content)
        print(f"  {where}\n    {shortened!r}", file=sys.stderr)
    return len(failures)


def _where(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = [each for each in frames if "site-packages" not in each.filename][-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=", ".join(PARSERS))
    parser.add_argument("--seconds", type=float, default=20, help="of CPU, for each parser")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable()  # a reader notes what it has mended
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    signal.signal(signal.SIGPROF, _interrupt)
    print("| Parser | Inputs | Accepted | Slowest, CPU ms | Kinds of failure |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        failures = sum(
            fuzz(name, options.seconds, Random(options.seed), Path(folder))
            for name in options.parsers or PARSERS
        )
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
