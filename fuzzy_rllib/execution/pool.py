"""The command's side: hand jobs to workers, hear back, and try again when a worker, a node or Ray dies."""

import itertools
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import joblib
import psutil

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution.guard import Guarded
from fuzzy_rllib.execution.local_ray import RayStoppedError, quiet_environment
from fuzzy_rllib.execution.messages import Lost, Order, Report, Result, Start
from fuzzy_rllib.execution.resources import Resources
from fuzzy_rllib.records import Failure

Work = Callable[[Callable[[list[Any]], None]], Any]
"""Runs in a worker, so it must pickle. Its argument sends items back to the command while it runs: within
half a second or with a later call, and at once when it is called with none."""

ATTEMPTS = 3
"""How often a job's worker may die, and how often in a row Ray may stop before any worker is heard from."""
NODE_LOSSES = 20
"""A lost node is seldom a job's fault, but one that takes its nodes down must not do so for ever."""


def usable_cpus(cpus: int | None) -> int:
    """`--cpus`, or else the cores that this process may use, a container's limit included."""
    if cpus is not None and cpus < 1:
        raise InputError(f"--cpus should be 1 or more, but is {cpus}.")
    return cpus or joblib.cpu_count()


def workers_here(cpus: int, resources: Resources) -> int:
    """How many workers this machine holds. One is always tried."""
    by_memory = psutil.virtual_memory().total // (resources.memory or 1)
    return max(1, min(cpus // resources.cpus, by_memory))


class WorkerDied(Failure):
    """At every attempt."""


class Job(ABC):
    """One Tune trial, as the command sees it."""

    @abstractmethod
    def begin(self) -> Work:
        """Called before each attempt."""

    def on_report(self, items: list[Any]) -> None:  # noqa: B027 - not every job follows its work
        """What the work has sent back since the last call."""

    @abstractmethod
    def on_result(self, result: Any) -> None: ...

    @abstractmethod
    def on_failure(self, failure: Failure) -> None:
        """The work raised, or its worker died at every attempt."""


@dataclass
class _Running:
    job: Job
    crashes: int = 0
    node_losses: int = 0


class Pool:
    """Tune workers on a private Ray. Entering only loads Ray's code, in a child; `start` starts Ray."""

    _surroundings = staticmethod(quiet_environment)

    def __init__(self, cpus: int | None = None) -> None:
        self.cpus = self.most_workers = usable_cpus(cpus)
        self.workers = 0
        self.say: Callable[[str], None] = lambda line: None
        """Tells the user what became of the workers."""
        self._numbers = itertools.count()
        self._running: dict[int, _Running] = {}  # by order number
        self._start: Start | None = None
        self._failed_starts = 0

    def __enter__(self) -> Self:
        self._driver = Guarded("fuzzy_rllib.execution.tuner:serve", self._surroundings)
        return self

    def __exit__(self, *_: object) -> None:
        self._driver.close()

    def path_for_workers(self, path: Path) -> Path:
        return path

    def reserve(self, resources: Resources) -> None:
        """Before `start`: each worker is to hold this much."""
        self.most_workers = workers_here(self.cpus, resources)

    def start(self, workers: int, modules: Iterable[str]) -> None:
        """Start Ray with up to this many workers, unless it has been started. Returns at once."""
        if self._start is None:
            self.workers = min(workers, self.most_workers)
            self._start = Start(self.workers, list(modules), str(Path.cwd()))
            self._send(self._start)

    def expect(self, jobs: int) -> None:
        """This many jobs wait for a worker. A private Ray does not grow, so it makes no difference here."""

    def stop(self) -> None:
        """Have Ray cleared away. Returns at once."""
        self._driver.stop()

    @property
    def busy(self) -> int:
        return len(self._running)

    @property
    def free(self) -> int:
        return max(0, self.workers - self.busy)

    def submit(self, job: Job) -> None:
        self._order(_Running(job))

    def wait(self) -> None:
        """Wait for the next word from a worker, and pass it to its job."""
        try:
            message = self._driver.connection.recv()
        except (EOFError, OSError):
            self._restart()
        else:
            self._receive(message)

    def _receive(self, message: object) -> None:
        match message:
            case Report(number, items):
                self._failed_starts = 0
                self._running[number].job.on_report(pickle.loads(items))
            case Result(number, value):
                job, result = self._running.pop(number).job, pickle.loads(value)
                (job.on_failure if isinstance(result, Failure) else job.on_result)(result)
            case Lost(number, details, with_its_node):
                if with_its_node:
                    self.say("a node was lost")
                self._try_again(self._running.pop(number), details, with_its_node)

    def _try_again(self, running: _Running, details: str, with_its_node: bool) -> None:
        running.node_losses += with_its_node
        running.crashes += not with_its_node
        if running.crashes == ATTEMPTS:
            reason = f"its worker died {ATTEMPTS} times: it crashed, exited or ran out of memory"
            running.job.on_failure(WorkerDied(reason, details))
        elif running.node_losses == NODE_LOSSES:
            running.job.on_failure(
                WorkerDied(f"the node that it ran on was lost {NODE_LOSSES} times", details)
            )
        else:
            self._order(running)

    def _restart(self) -> None:
        """The driver has gone, and its workers with it. Ray also gives up on a start that takes it 30 s."""
        details = "\n".join(self._driver.last_words())
        self._failed_starts += 1
        if self._failed_starts == ATTEMPTS:
            advice = "Finished runs are kept; run the sweep again to go on."
            raise RayStoppedError(f"Ray stopped unexpectedly, {ATTEMPTS} times in a row. {advice}\n{details}")
        self._driver.close()
        self.__enter__()
        self.say("Ray stopped unexpectedly; starting it again")
        self._brief_driver()
        lost, self._running = self._running, {}
        for running in lost.values():
            self._try_again(running, details, with_its_node=True)

    def _brief_driver(self) -> None:
        self._send(self._start)

    def _order(self, running: _Running) -> None:
        number = next(self._numbers)
        self._running[number] = running
        self._send(Order(number, pickle.dumps(running.job.begin())))

    def _send(self, message: object) -> None:
        with suppress(ConnectionError):  # `wait` will find that the driver has gone
            self._driver.connection.send(message)
