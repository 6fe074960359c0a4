"""What an embedded store needs beyond MLflow's client: atomic creation, moving, dropping metrics."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout

_LOCATION_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


def uri_of(database: Path) -> str:
    return "sqlite:///" + database.as_posix().replace("%", "%25").replace("?", "%3F")


def create(database: Path) -> None:
    """Build the tables aside and move them into place, so that Ctrl-C cannot leave half a schema."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with TemporaryDirectory(dir=database.parent, prefix=".new-") as folder:
        draft = Path(folder, database.name)
        SqlAlchemyStore(uri_of(draft), (database.parent / layout.ARTIFACTS).as_uri()).engine.dispose()
        draft.replace(database)


def check(database: Path) -> None:
    """MLflow would add its tables to any database that it is pointed at."""
    try:
        with _transaction(database) as connection:
            connection.execute("SELECT run_uuid FROM latest_metrics LIMIT 1")
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot open {database} as an MLflow database: {error}.") from error


def follow_move(database: Path) -> None:
    """Point MLflow's absolute artifact addresses at the folder where the store lies now."""
    query = (
        "SELECT artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) WHERE key = ?"
    )
    with _transaction(database) as connection:
        for (old,) in connection.execute(query, [layout.FORMAT]).fetchall():
            new = f"{(database.parent / layout.ARTIFACTS).as_uri()}/{old.rsplit('/', 1)[-1]}"
            if new == old:
                continue
            for table, columns in _LOCATION_COLUMNS.items():
                for column in columns:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                        f" WHERE instr({column} || '/', :old || '/') = 1",
                        {"old": old, "new": new},
                    )


def drop_metrics(database: Path, run_id: str, keys: Iterable[str]) -> None:
    rows = [(run_id, key) for key in keys]
    with _transaction(database) as connection:
        for table in ("metrics", "latest_metrics"):
            connection.executemany(f"DELETE FROM {table} WHERE run_uuid = ? AND key = ?", rows)


@contextmanager
def _transaction(database: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        yield connection
