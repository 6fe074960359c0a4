"""The pool of a sweep that runs as a job on a cluster, whose room for it comes and goes."""

import sys
from collections.abc import Iterable
from pathlib import Path

from pydantic import ByteSize

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution import surroundings
from fuzzy_rllib.execution.messages import Demand, Join, Room, Start, Unfit
from fuzzy_rllib.execution.pool import Pool
from fuzzy_rllib.execution.resources import Resources


class ClusterPool(Pool):
    """Has as many workers as the cluster has room for. With no room, one job waits there for some."""

    _surroundings = staticmethod(surroundings.of_a_job)

    def __init__(self, cpus: int | None = None) -> None:
        super().__init__(sys.maxsize if cpus is None else cpus)
        self._room: int | None = None
        self._demand = Demand(0)

    def path_for_workers(self, path: Path) -> Path:
        """Each node unpacks the job's files somewhere else, and works there."""
        return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

    def reserve(self, resources: Resources) -> None:
        """Raises `InputError` if the cluster cannot give a worker this much."""
        if resources.cpus > self.cpus:
            raise InputError(
                f"--cpus is {self.cpus}, but `resources.cpus` gives each worker {resources.cpus}."
            )
        self.most_workers = self.cpus // resources.cpus
        self._join = Join(resources.for_ray())
        self._send(self._join)
        while self._room is None:
            self.wait()

    def start(self, workers: int, modules: Iterable[str]) -> None:
        if self._start is None:
            self._start = Start(min(workers, self.most_workers), list(modules))
            self._demand = Demand(self._start.workers)
            self._send(self._start)
            if self._room == 0:
                self._announce_room()

    def expect(self, jobs: int) -> None:
        if (demand := Demand(min(self.busy + jobs, self.most_workers))) != self._demand:
            self._demand = demand
            self._send(demand)

    def _receive(self, message: object) -> None:
        match message:
            case Room(workers):
                before, self._room = self._room, min(workers, self.most_workers)
                self.workers = max(1, self._room)
                if before not in (None, self._room):
                    self._announce_room()
            case Unfit(nodes) if self._room is None:
                raise InputError(_misfit(self._join.resources, nodes))
            case _:
                super()._receive(message)

    def _announce_room(self) -> None:
        room = f"room for {self._room} worker{'s' * (self._room != 1)}"
        self.say(f"the cluster has {room if self._room else 'no room; waiting for some'}")

    def _brief_driver(self) -> None:
        for message in (self._join, self._start, self._demand) if self._start else (self._join,):
            self._send(message)


def _misfit(need: dict[str, float], nodes: list[dict[str, float]]) -> str:
    def described(resources: dict[str, float]) -> str:
        return ", ".join(
            ByteSize(amount).human_readable(decimal=True, separator=" ")
            if name == "memory"
            else f"{amount:g} {name}"
            for name, amount in ((name, resources.get(name, 0)) for name in need)
        )

    kinds = "; ".join(sorted({described(node) for node in nodes}))
    return (
        f"Each worker needs {described(need)}, but no node has that and none is being started."
        f" The nodes have: {kinds}.\n"
        "Add a node with `fuzzy-rllib cluster worker`, or ask for less under `resources`."
    )
