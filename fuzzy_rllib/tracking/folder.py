"""The record in a store folder: MLflow's own tables and files, read and written directly.

MLflow's client takes seconds to import and several transactions for each call. The tests read everything that
is written here back through that client.
"""

import hashlib
import os
import re
import shutil
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.backend import Backend, Change, Entry, Header, now
from fuzzy_rllib.tracking.database import Database
from fuzzy_rllib.tracking.faults import StoreError, full_disk_explained

_METRIC = "(run_uuid, key, value, step, timestamp, is_nan) VALUES (?, ?, ?, ?, ?, 0)"
_KEEP_LATEST = """
    ON CONFLICT (key, run_uuid) DO UPDATE
    SET step = excluded.step, timestamp = excluded.timestamp, value = excluded.value
    WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)"""
_ADD_RUN = """
    INSERT INTO runs (run_uuid, experiment_id, user_id, start_time, artifact_uri, status, lifecycle_stage,
        source_type, source_name, source_version, entry_point_name)
    VALUES (?, ?, ?, ?, ?, 'RUNNING', 'active', 'UNKNOWN', '', '', '')"""
_UNLESS_THERE = "ON CONFLICT DO NOTHING"  # OR IGNORE would also drop a row that a later schema refuses
_ADD_PARAM = f"INSERT INTO params (run_uuid, key, value) VALUES (?, ?, ?) {_UNLESS_THERE}"


class Folder(Backend):
    def __init__(self, database: Path) -> None:
        self._database = Database(database)
        self._artifacts = database.parent / layout.ARTIFACTS
        self.user = os.getenv("USER", "")
        self._locations: dict[str, str] = {}  # of artifacts, by experiment
        self._thread = threading.local()

    @contextmanager
    def together(self) -> Iterator[None]:
        """One transaction, because each waits for the disk."""
        self._thread.waiting = []
        try:
            yield
            self.flush()
        finally:
            del self._thread.waiting

    def flush(self) -> None:
        if getattr(self._thread, "waiting", None):
            with self._writing():
                pass

    def experiments(self) -> list[Header]:
        return self._headers("lifecycle_stage", "active")

    def experiment(self, name: str) -> Header | None:
        return next(iter(self._headers("name", name)), None)

    def create_experiment(self, name: str, tags: Mapping[str, str]) -> bool:
        with self._writing() as sql:
            created = sql.execute(
                "INSERT INTO experiments (name, artifact_location, lifecycle_stage, creation_time,"
                f" last_update_time) VALUES (:name, :location, 'active', :now, :now) {_UNLESS_THERE}",
                {"name": name, "location": (self._artifacts / _folder_name(name)).as_uri(), "now": now()},
            )
            if created.rowcount:
                _tag_experiment(sql, str(created.lastrowid), tags)
            return bool(created.rowcount)

    def rename_deleted_experiment(self, experiment_id: str, name: str) -> None:
        with self._writing() as sql:
            sql.execute("UPDATE experiments SET name = ? WHERE experiment_id = ?", [name, experiment_id])

    def tag_experiment(self, experiment_id: str, key: str, text: str) -> None:
        with self._writing() as sql:
            _tag_experiment(sql, experiment_id, {key: text})

    def runs(self, experiment_id: str, identity: str | None = None) -> list[Entry]:
        chosen = "WHERE experiment_id = :experiment AND lifecycle_stage = 'active'"
        if identity is not None:
            chosen += " AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = :key AND value = :identity)"
        values = {"experiment": experiment_id, "key": layout.IDENTITY, "identity": identity}
        with self._database.transaction() as sql:

            def rows(columns: str, table: str) -> sqlite3.Cursor:
                query = f"SELECT run_uuid, {columns} FROM runs CROSS JOIN {table} USING (run_uuid) {chosen}"
                return sql.execute(query, values)

            runs = sql.execute(
                "SELECT run_uuid, artifact_uri, status, coalesce(end_time, start_time),"
                " (SELECT count(*) FROM params WHERE params.run_uuid = runs.run_uuid)"
                f" FROM runs {chosen} ORDER BY start_time, run_uuid",
                values,
            )
            entries = {
                run_id: Entry(run_id, uri, state, parameter_count=count, changed=changed)
                for run_id, uri, state, changed, count in runs
            }
            for run_id, key, text in rows("key, value", "tags"):
                entries[run_id].tags[key] = text
            for run_id, key in rows("key", "latest_metrics"):
                entries[run_id].metric_keys.add(key)
        return list(entries.values())

    def tags_and_params(self, run_id: str) -> tuple[dict[str, str], dict[str, str]]:
        with self._database.transaction() as sql:
            tags, params = (
                dict(sql.execute(f"SELECT key, value FROM {table} WHERE run_uuid = ?", [run_id]).fetchall())
                for table in ("tags", "params")
            )
        return tags, params

    def create_run(self, experiment_id: str, tags: Mapping[str, str], params: Mapping[str, str]) -> Entry:
        if experiment_id not in self._locations:
            with self._database.transaction() as sql:
                query = "SELECT artifact_location FROM experiments WHERE experiment_id = ?"
                (self._locations[experiment_id],) = sql.execute(query, [experiment_id]).fetchone()
        run_id, change = uuid.uuid4().hex, Change(params=params, tags=tags)
        uri = f"{self._locations[experiment_id]}/{run_id}/artifacts"
        row = [run_id, experiment_id, self.user, change.time, uri]

        def create(sql: sqlite3.Connection) -> None:
            sql.execute(_ADD_RUN, row)
            _apply(sql, run_id, change)

        self._soon(create)
        return Entry(run_id, uri, "RUNNING", dict(tags), parameter_count=len(params), changed=change.time)

    def change(self, run_id: str, change: Change) -> None:
        self._soon(lambda sql: _apply(sql, run_id, change))

    def claim(self, run_id: str, key: str, text: str) -> bool:
        with self._writing() as sql:
            return bool(sql.execute(_ADD_PARAM, [run_id, key, text]).rowcount)

    def drop_metrics(self, run_id: str, keys: Iterable[str]) -> None:
        rows = [(run_id, key) for key in keys]
        queries = [
            f"DELETE FROM {table} WHERE run_uuid = ? AND key = ?" for table in ("metrics", "latest_metrics")
        ]
        self._soon(lambda sql: [sql.executemany(query, rows) for query in queries])

    def delete_run(self, run_id: str) -> None:
        with self._writing() as sql:
            query = "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?"
            sql.execute(query, [now(), run_id])

    def artifacts(self, artifact_uri: str) -> "_Files":
        # MLflow's address is absolute. Only its end is trusted, so that a moved store reads its own files.
        return _Files(self, self._artifacts.joinpath(*artifact_uri.split("/")[-3:]))

    def _soon(self, statements: Callable[[sqlite3.Connection], object]) -> None:
        if hasattr(self._thread, "waiting"):
            self._thread.waiting.append(statements)
        else:
            with self._writing() as sql:
                statements(sql)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction, which begins with whatever waits."""
        waiting = getattr(self._thread, "waiting", [])
        try:
            self.guard()
            with self._database.transaction(writes=True) as sql:
                for statements in waiting:
                    statements(sql)
                yield sql
        finally:
            waiting.clear()

    def _headers(self, column: str, wanted: str) -> list[Header]:
        query = f"SELECT experiment_id, name, lifecycle_stage FROM experiments WHERE {column} = ?"
        tags = "SELECT key, value FROM experiment_tags WHERE experiment_id = ?"
        with self._database.transaction() as sql:
            return [
                Header(str(number), name, stage != "active", dict(sql.execute(tags, [number]).fetchall()))
                for number, name, stage in sql.execute(query, [wanted]).fetchall()
            ]


class _Files:
    def __init__(self, folder: Folder, root: Path) -> None:
        self._folder, self._root = folder, root

    def read(self, path: str) -> bytes:
        return (self._root / path).read_bytes()

    def write(self, files: Mapping[str, bytes]) -> None:
        self._folder.guard()
        for path, content in files.items():
            with full_disk_explained(self._root):
                replace_file(self._root / path, content)

    def delete(self, path: str) -> None:
        self._folder.flush()  # no tag may still point to it
        self._folder.guard()
        target = self._root / path
        if target.is_dir():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)


def replace_file(target: Path, content: bytes) -> None:
    """At once, so that a reader never meets half of it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.new")
    try:
        draft.write_bytes(content)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    draft.replace(target)


def _apply(sql: sqlite3.Connection, run_id: str, change: Change) -> None:
    def rows(items: Iterable[tuple[object, ...]]) -> list[tuple[object, ...]]:
        return [(run_id, *item) for item in items]

    query = "SELECT name FROM runs WHERE run_uuid = ? AND lifecycle_stage != 'active'"
    if deleted := sql.execute(query, [run_id]).fetchone():
        raise StoreError(f"The run {deleted[0]!r} was deleted meanwhile. Run the sweep again.")
    sql.executemany("DELETE FROM tags WHERE run_uuid = ? AND key = ?", rows(zip(change.removed_tags)))
    sql.executemany(_ADD_PARAM, rows(change.params.items()))
    points = [(key, value, step, change.time) for key, value, step in change.metrics]
    sql.executemany(f"INSERT INTO metrics {_METRIC} {_UNLESS_THERE}", rows(points))
    latest = {point[0]: point for point in sorted(points, key=lambda point: point[2])}
    sql.executemany(f"INSERT INTO latest_metrics {_METRIC} {_KEEP_LATEST}", rows(latest.values()))
    sql.executemany("REPLACE INTO tags (run_uuid, key, value) VALUES (?, ?, ?)", rows(change.tags.items()))
    if layout.NAME in change.tags:
        sql.execute("UPDATE runs SET name = ? WHERE run_uuid = ?", [change.tags[layout.NAME], run_id])
    if change.state:
        query = "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?"
        sql.execute(query, [change.state, None if change.state == "RUNNING" else change.time, run_id])


def _tag_experiment(sql: sqlite3.Connection, experiment_id: str, tags: Mapping[str, str]) -> None:
    query = "REPLACE INTO experiment_tags (experiment_id, key, value) VALUES (?, ?, ?)"
    sql.executemany(query, [(experiment_id, *tag) for tag in tags.items()])


def _folder_name(sweep_name: str) -> str:
    """Plain ASCII, which reads the same in a URI, and distinct also where a file system ignores case."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", sweep_name)[:48]
    return f"{plain}-{hashlib.sha256(sweep_name.encode()).hexdigest()[:6]}"
