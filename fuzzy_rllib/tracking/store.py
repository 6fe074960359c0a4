"""Where sweeps are kept: a folder with an embedded database, or an MLflow tracking server."""

import difflib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from filelock import FileLock

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import Plan
from fuzzy_rllib.tracking import database, layout

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from fuzzy_rllib.tracking.reading import StoredSweep
    from fuzzy_rllib.tracking.writing import SweepWriter

DEFAULT_FOLDER = "fuzzy-store"
_SQLITE = "sqlite:///"


class Store:
    """A store, from `--store`, `--tracking-uri`, `MLFLOW_TRACKING_URI` or the default, in that order.

    MLflow is imported on first use, and only `writing` creates anything.
    """

    def __init__(self, store: str | Path | None = None, tracking_uri: str | None = None) -> None:
        if store is not None and tracking_uri is not None:
            raise InputError("Give either --store or --tracking-uri, not both.")
        self.flags: list[str] = []
        """The words that make another command use this store."""
        if store is not None:
            self.flags = ["--store", str(store)]
        elif tracking_uri is not None:
            self.flags = ["--tracking-uri", _without_password(tracking_uri)]
        else:
            tracking_uri = os.environ.get("MLFLOW_TRACKING_URI") or None

        self.database: Path | None = None
        """The embedded database; None for a server."""
        if tracking_uri is None:
            self.database = Path(store or DEFAULT_FOLDER).expanduser().resolve() / layout.DATABASE
        elif tracking_uri.startswith(_SQLITE):
            self.database = Path(unquote(tracking_uri.removeprefix(_SQLITE))).resolve()
        elif not tracking_uri.startswith(("http://", "https://")):
            raise InputError(
                f"The tracking address {_without_password(tracking_uri)!r} should start with http://, https://"
                " or sqlite:///. For a folder, use --store."
            )
        self.folder = self.database.parent if self.database else None
        self.uri = database.uri_of(self.database) if self.database else str(tracking_uri).rstrip("/")

    def __str__(self) -> str:
        return str(self.folder) if self.folder else _without_password(self.uri)

    def exists(self) -> bool:
        return self.database is None or (self.database.is_file() and self.database.stat().st_size > 0)

    @cached_property
    def client(self) -> "MlflowClient":
        self._require_existence()
        from fuzzy_rllib.tracking.connecting import connect

        return connect(self)

    def sweep_names(self) -> list[str]:
        if not self.exists():
            return []
        from fuzzy_rllib.tracking.experiment import sweep_names

        return sweep_names(self.client)

    def find(self, name: str) -> "StoredSweep | None":
        """The sweep of this name, if the store exists and holds one."""
        if not self.exists():
            return None
        from fuzzy_rllib.tracking.reading import read_sweep

        return read_sweep(self, name)

    def read(self, name: str) -> "StoredSweep":
        """The sweep of this name, as its latest plan describes it."""
        if sweep := self.find(name):
            return sweep
        self._require_existence()
        names = self.sweep_names()
        if name in names:
            raise InputError(f"The sweep {name!r} in {self} has lost its plan. Run it again to restore it.")
        close = difflib.get_close_matches(name, names, n=1)
        raise InputError(
            f"There is no sweep named {name!r} in {self}. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + (f"Its sweeps are: {', '.join(names)}." if names else "It holds no sweeps.")
        )

    @contextmanager
    def writing(self, plan: Plan) -> Iterator["SweepWriter"]:
        """Make this plan the sweep's latest, and be its only writer until the block ends."""
        from fuzzy_rllib.tracking.writing import SweepWriter

        with self._starting_alone():
            if self.database:
                if not self.exists():
                    database.create(self.database)
                self.follow_move()
            writer = SweepWriter(self, plan)
        with writer:
            yield writer

    def follow_move(self) -> None:
        """Let MLflow's own UI and clients find the artifacts of a folder that was moved or copied."""
        if self.client and self.database:
            database.follow_move(self.database)

    def _require_existence(self) -> None:
        if not self.exists():
            raise InputError(
                f"There is no store at {self}. Run a sweep first, or name its store with --store or"
                " --tracking-uri."
            )

    @contextmanager
    def _starting_alone(self) -> Iterator[None]:
        """Keep two commands on this machine from creating the store, or claiming a sweep, at once."""
        if self.folder:
            lock = FileLock(self.folder / ".lock")
        else:
            name = layout.safe_name(f"fuzzy-rllib-{Path.home()}-{self}")
            lock = FileLock(Path(tempfile.gettempdir(), f"{name}.lock"))
        try:
            lock.acquire()
        except OSError as error:
            raise InputError(f"Cannot keep a store at {self}: {error.strerror}: {error.filename}") from error
        try:
            yield
        finally:
            lock.release()


def _without_password(uri: str) -> str:
    return re.sub(r"://[^/]*@", "://", uri)
