"""The command's side: hand jobs to workers, hear back, and try again when a worker dies."""

import itertools
import pickle
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import joblib

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution.local_ray import LocalRay
from fuzzy_rllib.execution.messages import Lost, Order, Report, Result, Start
from fuzzy_rllib.records import Failure

Work = Callable[[Callable[[list[Any]], None]], Any]
"""Runs in a worker, so it must pickle. Its argument sends items back to the command while it runs."""

ATTEMPTS = 3


def usable_cpus(cpus: int | None) -> int:
    """`--cpus`, or else the cores that this process may use, a container's limit included."""
    if cpus is not None and cpus < 1:
        raise InputError(f"--cpus should be 1 or more, but is {cpus}.")
    return cpus or joblib.cpu_count()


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


class Pool:
    """Tune workers on a private Ray. Entering only loads Ray's code, in a child; `start` starts Ray."""

    def __init__(self, cpus: int | None = None) -> None:
        self.cpus = usable_cpus(cpus)
        """The most workers that the pool will have."""
        self.workers = 0
        self._numbers = itertools.count()
        self._running: dict[int, tuple[Job, int]] = {}  # order number -> job, attempt

    def __enter__(self) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            self._ray = LocalRay(theirs.fileno())
        ours.setblocking(True)  # whatever default time-out the caller has set
        self._driver = Connection(ours.detach())
        return self

    def __exit__(self, *_: object) -> None:
        self._ray.stop()
        self._driver.close()
        self._ray.wait()

    def start(self, workers: int, modules: Iterable[str]) -> None:
        """Start Ray with up to this many workers, unless it has been started. Returns at once."""
        if not self.workers:
            self.workers = min(workers, self.cpus)
            self._send(Start(self.workers, list(modules), str(Path.home()), str(Path.cwd())))

    def stop(self) -> None:
        """Have Ray cleared away. Returns at once."""
        self._ray.stop()

    @property
    def busy(self) -> int:
        return len(self._running)

    @property
    def free(self) -> int:
        return self.workers - self.busy

    def submit(self, job: Job, attempt: int = 1) -> None:
        number = next(self._numbers)
        self._running[number] = job, attempt
        self._send(Order(number, pickle.dumps(job.begin())))

    def wait(self) -> None:
        """Wait for the next word from a worker, and pass it to its job."""
        try:
            message = self._driver.recv()
        except (EOFError, ConnectionError):
            raise self._ray.obituary() from None
        match message:
            case Report(number, items):
                self._running[number][0].on_report(pickle.loads(items))
            case Result(number, value):
                job, result = self._running.pop(number)[0], pickle.loads(value)
                (job.on_failure if isinstance(result, Failure) else job.on_result)(result)
            case Lost(number, details):
                job, attempt = self._running.pop(number)
                if attempt < ATTEMPTS:
                    self.submit(job, attempt + 1)
                else:
                    reason = f"its worker died {ATTEMPTS} times: it crashed, exited or ran out of memory"
                    job.on_failure(WorkerDied(reason, details))

    def _send(self, message: Start | Order) -> None:
        try:
            self._driver.send(message)
        except ConnectionError:
            raise self._ray.obituary() from None
