"""Where sweeps are kept: a folder with an embedded database, or an MLflow tracking server."""

import difflib
import os
import re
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
from fuzzy_rllib.tracking.backend import Backend
from fuzzy_rllib.tracking.credentials import Login, hide, split_login
from fuzzy_rllib.tracking.faults import StoreError, full_disk_explained, is_full_disk

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.reading import StoredSweep
    from fuzzy_rllib.tracking.writing import SweepWriter
    from mlflow import MlflowClient

DEFAULT_FOLDER = "fuzzy-store"
_SQLITE = "sqlite:///"


class Store:
    """A store, from `--store`, `--tracking-uri`, `MLFLOW_TRACKING_URI` or the default, in that order.

    Only `create` and `writing` create anything. No attribute but `login` holds a password.
    """

    def __init__(self, store: str | Path | None = None, tracking_uri: str | None = None) -> None:
        if store is not None and tracking_uri is not None:
            raise InputError("Give either --store or --tracking-uri, not both.")
        self.flags: list[str] = []
        """The words that make another command use this store."""
        self.login: Login | None = None
        """The one in the address, if any."""
        if store is not None and re.match(r"[\w+]{2,}:/", str(store)):
            raise InputError("--store takes a folder. For an address, use --tracking-uri.")
        address = None if store is not None else tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or None

        self.database: Path | None = None
        """The embedded database; None for a server."""
        if address is None:
            self.database = Path(store or DEFAULT_FOLDER).expanduser().resolve() / layout.DATABASE
        elif address.startswith(_SQLITE):
            self.database = Path(unquote(address.removeprefix(_SQLITE))).resolve()
        else:
            address, self.login = split_login(address.strip())
            if not address.startswith(("http://", "https://")):
                raise InputError(
                    f"The tracking address {address.partition('?')[0]!r} should start with http://, https://"
                    " or sqlite:///. For a folder, use --store."
                )
            address = address.partition("#")[0]  # as copied from a browser
        self.folder = self.database.parent if self.database else None
        self.uri = database.uri_of(self.database) if self.database else str(address).rstrip("/")
        if store is not None:
            self.flags = ["--store", str(store)]
        elif tracking_uri and address:
            self.flags = ["--tracking-uri", address]

    def __str__(self) -> str:
        return str(self.folder or self.uri)

    def uri_with_login(self) -> str:
        """For MLflow's own clients. Their errors quote it."""
        return self.login.within(self.uri) if self.login and self.login.password else self.uri

    def environment(self) -> dict[str, str]:
        """The variables with which another process reaches this store. They hold its password."""
        variables = {"URI": self.uri}
        if not self.folder:
            from fuzzy_rllib.tracking.connecting import credentials_for

            given = credentials_for(self)
            variables |= {"USERNAME": given.username, "PASSWORD": given.password, "TOKEN": given.token}
        return {f"MLFLOW_TRACKING_{name}": value for name, value in variables.items() if value}

    def exists(self) -> bool:
        return self.database is None or (self.database.is_file() and self.database.stat().st_size > 0)

    def open(self) -> Backend:
        self._require_existence()
        if self.database:
            from fuzzy_rllib.tracking.folder import Folder

            return Folder(self.database)
        from fuzzy_rllib.tracking.remote import Remote

        return Remote(self)

    def check(self) -> None:
        """Raise `InputError` at once if the store cannot be reached, or refuses the login."""
        if self.exists():
            self.open()

    @cached_property
    def client(self) -> "MlflowClient":
        """MLflow's own, for the Model Registry."""
        from mlflow.exceptions import MlflowException

        from mlflow import MlflowClient

        if self.database:
            self.open()
        try:
            return MlflowClient(self.uri_with_login(), registry_uri=self.uri_with_login())
        except MlflowException as error:  # such as a schema that another release of MLflow wrote
            raise InputError(f"Cannot open {self}: {hide(error.message)}") from None

    def sweep_names(self) -> list[str]:
        headers = self.open().experiments() if self.exists() else []
        return sorted(header.name for header in headers if layout.FORMAT in header.tags)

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
        from fuzzy_rllib.tracking.writing import sole_writer

        with full_disk_explained(self):
            self.create()
            with sole_writer(self, plan) as writer:
                yield writer

    def create(self) -> None:
        """Make the store's folder unless it exists, and let MLflow's own clients find a moved one's files."""
        if self.database is None:
            return
        try:
            with FileLock(self.database.with_name(".lock")):  # two commands may start at once
                if not self.exists():
                    database.create(self.database)
        except OSError as error:
            if is_full_disk(error):
                raise
            raise StoreError(f"Cannot keep a store at {self}: {error.strerror}: {error.filename}") from error
        self.follow_move()

    def follow_move(self) -> None:
        self._require_existence()
        if self.database:
            database.Database(self.database).follow_move()

    def _require_existence(self) -> None:
        if not self.exists():
            raise InputError(
                f"There is no store at {self}. Run a sweep first, or name its store with --store or"
                " --tracking-uri."
            )
