"""How a trainer is timed. The peers' environment imports this too, so it needs only the standard library."""

import os
import resource
import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

Advance = Callable[[int], Any]
"""Takes each of a trainer's seeds through this many environment steps, and their updates."""


class Workload(NamedTuple):
    settings: dict[str, Any]
    warm_up_steps: int
    timed_steps: int
    spells: int = 1
    """How often that many steps are timed. The median counts."""


class Cost(NamedTuple):
    seconds_per_step: float
    """Per seed, with that step's share of the updates."""
    warm_up_seconds: float
    """Of the first steps, which hold all tracing and compiling."""
    peak_megabytes: float
    """Of the training process alone; Ray's own processes are not counted."""


def on_one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def timed(advance: Advance, workload: Workload, seeds: int) -> Cost:
    """In processor time, which other load moves less than it does the clock."""

    def seconds(steps: int) -> float:
        before = processor_seconds()
        advance(steps)
        return processor_seconds() - before

    warm_up = seconds(workload.warm_up_steps)
    spell = median(seconds(workload.timed_steps) for _ in range(workload.spells))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Cost(spell / workload.timed_steps / seeds, warm_up, megabytes)


def processor_seconds() -> float:
    """Of all threads, and of the compilers that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
