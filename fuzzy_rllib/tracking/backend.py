"""All that the record asks of a store. `database.py` does it in a folder, and `remote.py` on a server."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

Result = TypeVar("Result")

Value = tuple[str, float, int]
"""A metric's key, value and step."""
Place = tuple[str, str]
"""The address of a run's artifacts, and a path among them."""


@dataclass(frozen=True)
class Header:
    """An MLflow experiment, without its runs."""

    id: str
    name: str
    deleted: bool
    tags: dict[str, str]


@dataclass
class Entry:
    """What is known of one MLflow run."""

    run_id: str
    artifact_uri: str
    state: str
    """MLflow's own status: RUNNING, FINISHED, FAILED or KILLED."""
    tags: dict[str, str] = field(default_factory=dict)
    metric_keys: set[str] = field(default_factory=set)
    parameter_count: int = 0
    changed: int = 0
    """When it ended, or else began, in milliseconds since 1970."""


def now() -> int:
    return int(time.time() * 1000)


@dataclass(frozen=True)
class Change:
    """To one run. It takes effect in this order, and making it twice is the same as making it once."""

    removed_tags: Sequence[str] = ()
    params: Mapping[str, str] = field(default_factory=dict)
    metrics: Sequence[Value] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    state: str | None = None
    time: int = field(default_factory=now)
    """MLflow keeps one point for each key, step, value and time."""


class Artifacts(Protocol):
    """A run's files. A reader never meets half of one."""

    def read(self, path: str) -> bytes:
        """Raises `FileNotFoundError` if there is none."""

    def write(self, files: Mapping[str, bytes]) -> None: ...

    def delete(self, path: str) -> None:
        """A file or a folder, if it exists."""


class Backend(ABC):
    """Several threads may share one."""

    user: str
    guard: Callable[[], None] = staticmethod(lambda: None)
    """Called before every attempt to write. It raises if this process must write no more."""
    patience: float = 3
    """For how many seconds a call is repeated while the store is away."""
    was_away = False

    @property
    def is_away(self) -> bool:
        return False

    @property
    def silence(self) -> float:
        """Seconds since the store last answered."""
        return 0

    def persist(self, call: Callable[[], Result]) -> Result:
        """Make a call that is safe to repeat, until the store answers it."""
        return call()

    def write(self, call: Callable[[], Result]) -> Result:
        """The same, for a call that changes the store."""

        def guarded() -> Result:
            self.guard()
            return call()

        return self.persist(guarded)

    def together(self) -> AbstractContextManager[None]:
        """Within it, this thread's changes to runs may wait until it ends, and then count all or none."""
        return nullcontext()

    def read_files(self, places: Sequence[Place]) -> list[bytes | None]:
        """Files of one experiment's runs. A missing one is None."""
        return list(map(self._read_file, places))

    def _read_file(self, place: Place) -> bytes | None:
        try:
            return self.artifacts(place[0]).read(place[1])
        except FileNotFoundError:
            return None

    @abstractmethod
    def experiments(self) -> list[Header]:
        """Those that are not deleted."""

    @abstractmethod
    def experiment(self, name: str) -> Header | None:
        """Even if it is deleted."""

    @abstractmethod
    def create_experiment(self, name: str, tags: Mapping[str, str]) -> bool:
        """False if the name is taken."""

    @abstractmethod
    def rename_deleted_experiment(self, experiment_id: str, name: str) -> None: ...

    @abstractmethod
    def tag_experiment(self, experiment_id: str, key: str, text: str) -> None: ...

    @abstractmethod
    def runs(self, experiment_id: str, identity: str | None = None) -> list[Entry]:
        """Oldest first, and without the deleted ones."""

    @abstractmethod
    def tags_and_params(self, run_id: str) -> tuple[dict[str, str], dict[str, str]]:
        """As they are now."""

    @abstractmethod
    def create_run(self, experiment_id: str, tags: Mapping[str, str], params: Mapping[str, str]) -> Entry:
        """A running run with these tags. If this is cut short, it may lack parameters."""

    @abstractmethod
    def change(self, run_id: str, change: Change) -> None: ...

    @abstractmethod
    def claim(self, run_id: str, key: str, text: str) -> bool:
        """Set a parameter unless it has another value. Of many that try at once, one succeeds."""

    @abstractmethod
    def drop_metrics(self, run_id: str, keys: Iterable[str]) -> None:
        """With their whole history, so that logging them again doubles nothing."""

    @abstractmethod
    def delete_run(self, run_id: str) -> None: ...

    @abstractmethod
    def artifacts(self, artifact_uri: str) -> Artifacts: ...
