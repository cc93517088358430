"""The parts of `adaptive` that can be switched off, so that a benchmark can price each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Levers:
    sizing: bool = True  # lower consenting pods' requests to their expected use
    shifting: bool = True  # hold jobs; without it every job starts at once
    pausing: bool = True  # stop interruptible jobs to empty a node or wait for green power
    slowing: bool = True  # run consenting jobs slowly until their turn
    best_load: bool = True  # fill nodes only to their best watts a core
    alignment: bool = True  # put jobs where they will end before the node is to go off
    arrivals: bool = True  # expect more jobs to come
    learning: bool = True  # learned run times, use and supply instead of declared ones
