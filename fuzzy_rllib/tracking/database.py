"""A store folder's database file as a whole: creating it atomically, opening it, and following a move."""

import shutil
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.faults import StoreError, full_disk_explained

_BUSY_SECONDS = 120  # another sweep, or MLflow's UI, may hold the file
_LOCATION_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


def uri_of(database: Path) -> str:
    return "sqlite:///" + database.as_posix().replace("%", "%25").replace("?", "%3F")


def create(database: Path) -> None:
    """Build the tables aside and move them into place, so that a kill cannot leave half a schema."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    draft = database.parent / ".new" / database.name
    shutil.rmtree(draft.parent, ignore_errors=True)
    try:
        SqlAlchemyStore(uri_of(draft), (database.parent / layout.ARTIFACTS).as_uri()).engine.dispose()
        draft.replace(database)
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)


class Database:
    """One connection, which threads take in turn."""

    def __init__(self, path: Path) -> None:
        self.path, self._turn = path, threading.Lock()
        try:
            self._connection = sqlite3.connect(path, _BUSY_SECONDS, check_same_thread=False)
            weakref.finalize(self, self._connection.close)
            # MLflow would add its tables to any database that it is pointed at.
            self._connection.execute("SELECT run_uuid FROM latest_metrics LIMIT 1").fetchall()
        except sqlite3.DatabaseError as error:
            raise StoreError(f"Cannot open {path} as an MLflow database: {error}.") from None

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._turn, full_disk_explained(self.path), self._connection:
                self._connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield self._connection
        except sqlite3.DatabaseError as error:
            raise StoreError(f"Cannot {'write' if writes else 'read'} {self.path}: {error}.") from error

    def follow_move(self) -> None:
        """Point MLflow's absolute artifact addresses at the folder where the store lies now."""
        query = "SELECT artifact_location FROM experiments JOIN experiment_tags USING (experiment_id)"
        with self.transaction() as sql:
            locations = sql.execute(f"{query} WHERE key = ?", [layout.FORMAT]).fetchall()
        for (old,) in locations:
            new = f"{(self.path.parent / layout.ARTIFACTS).as_uri()}/{old.rsplit('/', 1)[-1]}"
            if new != old and old.startswith("file:"):  # else a server that shares the file keeps them
                self._relocate(old, new)

    def _relocate(self, old: str, new: str) -> None:
        with self.transaction(writes=True) as sql:
            for table, columns in _LOCATION_COLUMNS.items():
                for column in columns:
                    sql.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                        f" WHERE instr({column} || '/', :old || '/') = 1",
                        {"old": old, "new": new},
                    )
