"""The record on a tracking server, through MLflow's REST API.

An answer can be lost after the server has acted, so every call here is safe to repeat, and is repeated
through an outage.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.artifacts import ProxiedFiles, RepositoryFiles, read_proxied
from fuzzy_rllib.tracking.backend import Artifacts, Backend, Change, Entry, Header, Place, Result, now
from fuzzy_rllib.tracking.connecting import API, Connection
from fuzzy_rllib.tracking.faults import Away, Missing, Rejected, StoreError

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store

PAGE_SIZE = 1000
RETRY_SECONDS = 1.0
_BATCH = {"params": 100, "metrics": 800, "tags": 100}  # MLflow takes 1,000 in all
_READERS = 4  # enough to hide a network's delay

_log = logging.getLogger("fuzzy_rllib")
_within_attempt = ContextVar("within_attempt", default=False)


class Remote(Backend):
    def __init__(self, store: "Store") -> None:
        self.connection = Connection(store)
        self.user = self.connection.user
        self._store = store
        self._undropped: dict[str, dict[tuple[str, int], float]] = {}  # run -> key and step -> value
        self._waiting: set[int] = set()  # the threads that an outage holds up

    @property
    def is_away(self) -> bool:
        return bool(self._waiting)

    @property
    def silence(self) -> float:
        return time.monotonic() - self.connection.last_answer

    def persist(self, call: Callable[[], Result]) -> Result:
        """Calls within the call are not repeated on their own: it starts again, and so does its guard."""
        if _within_attempt.get():
            return call()
        token, began = _within_attempt.set(True), time.monotonic()
        try:
            while True:
                try:
                    with self.connection.plain_errors():
                        result = call()
                except Away as error:
                    self._wait_out(error, time.monotonic() - began)
                else:
                    self._note_answer()
                    return result
        finally:
            self._waiting.discard(threading.get_ident())
            _within_attempt.reset(token)

    def read_files(self, places: Sequence[Place]) -> list[bytes | None]:
        if self.connection.is_team_server:
            return read_proxied(self, places)
        with ThreadPoolExecutor(_READERS) as threads:
            return list(threads.map(self._read_file, places))

    def get(self, path: str, **query: Any) -> Any:
        return self.persist(lambda: self.connection.request("GET", f"{API}/{path}", params=query).json())

    def ask(self, path: str, **body: Any) -> Any:
        """A POST that changes nothing."""
        return self.persist(lambda: self.connection.request("POST", f"{API}/{path}", json=body).json())

    def post(self, path: str, **body: Any) -> Any:
        return self.write(lambda: self.connection.request("POST", f"{API}/{path}", json=body).json())

    def experiments(self) -> list[Header]:
        return list(map(_header, self._search("experiments", view_type="ACTIVE_ONLY")))

    def experiment(self, name: str) -> Header | None:
        with suppress(Missing):
            return _header(self.get("experiments/get-by-name", experiment_name=name)["experiment"])
        return None

    def create_experiment(self, name: str, tags: Mapping[str, str]) -> bool:
        try:
            self.post("experiments/create", name=name, tags=_pairs(tags))
        except Rejected:
            if self.experiment(name) is None:
                raise
            return False
        return True

    def rename_deleted_experiment(self, experiment_id: str, name: str) -> None:
        with suppress(Missing):  # it is already restored
            self.post("experiments/restore", experiment_id=experiment_id)
        self.post("experiments/update", experiment_id=experiment_id, new_name=name)
        with suppress(Missing):
            self.post("experiments/delete", experiment_id=experiment_id)

    def tag_experiment(self, experiment_id: str, key: str, text: str) -> None:
        self.post("experiments/set-experiment-tag", experiment_id=experiment_id, key=key, value=text)

    def runs(self, experiment_id: str, identity: str | None = None) -> list[Entry]:
        # An identity is never a user's text. Oldest first, so that new runs cannot shift the pages.
        chosen = "" if identity is None else f"tags.`{layout.IDENTITY}` = '{identity}'"
        order = ["attributes.start_time ASC"]
        return list(
            map(_entry, self._search("runs", experiment_ids=[experiment_id], filter=chosen, order_by=order))
        )

    def tags_and_params(self, run_id: str) -> tuple[dict[str, str], dict[str, str]]:
        data = self.get("runs/get", run_id=run_id)["run"]["data"]
        return _mapping(data.get("tags", [])), _mapping(data.get("params", []))

    def create_run(self, experiment_id: str, tags: Mapping[str, str], params: Mapping[str, str]) -> Entry:
        body = {
            "experiment_id": experiment_id,
            "user_id": self.user,
            "start_time": now(),
            "tags": _pairs(tags),
        }
        sent = False

        def create_unless_done() -> Entry:
            nonlocal sent
            for entry in self.runs(experiment_id, tags[layout.IDENTITY]) if sent else []:
                if entry.tags.get(layout.KIND) == tags[layout.KIND]:
                    return entry
            sent = True
            return _entry(self.post("runs/create", **body)["run"])

        entry = self.write(create_unless_done)
        self.change(entry.run_id, Change(params=params))
        entry.parameter_count = len(params)
        return entry

    def change(self, run_id: str, change: Change) -> None:
        for key in change.removed_tags:
            with suppress(Missing):
                self.post("runs/delete-tag", run_id=run_id, key=key)
        undropped = self._undropped.get(run_id, {})
        metrics = [
            {"key": key, "value": value, "step": step, "timestamp": change.time}
            for key, value, step in change.metrics
            if undropped.pop((key, step), None) != value
        ]
        for batch in _batches(
            {"params": _pairs(change.params), "metrics": metrics, "tags": _pairs(change.tags)}
        ):
            self.post("runs/log-batch", run_id=run_id, **batch)
        if change.state:
            ending = {} if change.state == "RUNNING" else {"end_time": change.time}
            self.post("runs/update", run_id=run_id, status=change.state, **ending)

    def claim(self, run_id: str, key: str, text: str) -> bool:
        try:
            self.post("runs/log-parameter", run_id=run_id, key=key, value=text)
        except Rejected:
            params = self.tags_and_params(run_id)[1]
            if key not in params:
                raise
            return params[key] == text
        return True

    def drop_metrics(self, run_id: str, keys: Iterable[str]) -> None:
        if self.connection.is_team_server:
            self.post(layout.DROP_METRICS, run_id=run_id, keys=list(keys))
            return
        # MLflow itself cannot delete a metric. A seed repeats its curve, so the points that it has can stay.
        undropped = self._undropped.setdefault(run_id, {})
        for key in keys:
            history = self.get("metrics/get-history", run_id=run_id, metric_key=key).get("metrics", [])
            for point in sorted(history, key=lambda point: int(point["timestamp"])):
                undropped[key, int(point.get("step", 0))] = point["value"]

    def delete_run(self, run_id: str) -> None:
        self.post("runs/delete", run_id=run_id)

    def artifacts(self, artifact_uri: str) -> Artifacts:
        if self.connection.is_team_server:
            return ProxiedFiles(self, artifact_uri)
        return RepositoryFiles(self, self._store.uri_with_login(), artifact_uri)

    def _search(self, things: str, **body: Any) -> Iterator[Any]:
        body["max_results"] = PAGE_SIZE
        while True:
            found = self.ask(f"{things}/search", **body)
            yield from found.get(things, [])
            if not found.get("next_page_token"):
                return
            body["page_token"] = found["next_page_token"]

    def _wait_out(self, error: Away, waited: float) -> None:
        self.was_away = True
        if waited >= self.patience:
            advice = " Once it is back, run the sweep again: what it holds is safe." if self.is_away else ""
            raise StoreError(f"{error}{advice}") from None
        if waited >= Backend.patience:  # more than a hiccup
            if not self._waiting:
                _log.warning("%s Results wait for it, for up to %.0f minutes.", error, self.patience / 60)
            self._waiting.add(threading.get_ident())
        time.sleep(RETRY_SECONDS)

    def _note_answer(self) -> None:
        if self._waiting == {threading.get_ident()}:
            _log.warning("The tracking server is back, and the record is catching up.")


def _batches(parts: Mapping[str, list[Any]]) -> Iterator[dict[str, list[Any]]]:
    """As few as MLflow's limits allow, with nothing ahead of what precedes it in `parts`."""
    batch: dict[str, list[Any]] = {}
    for name, items in parts.items():
        for start in range(0, len(items), _BATCH[name]):
            if name in batch:
                yield batch
                batch = {}
            batch[name] = items[start : start + _BATCH[name]]
    if batch:
        yield batch


def _header(found: Mapping[str, Any]) -> Header:
    deleted = found["lifecycle_stage"] != "active"
    return Header(found["experiment_id"], found["name"], deleted, _mapping(found.get("tags", [])))


def _entry(run: Mapping[str, Any]) -> Entry:
    info, data = run["info"], run.get("data", {})
    return Entry(
        info["run_id"],
        info["artifact_uri"],
        info["status"],
        tags=_mapping(data.get("tags", [])),
        metric_keys={metric["key"] for metric in data.get("metrics", [])},
        parameter_count=len(data.get("params", [])),
        changed=int(info.get("end_time") or info.get("start_time", 0)),
    )


def _pairs(mapping: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": text} for key, text in mapping.items()]


def _mapping(pairs: Iterable[Mapping[str, str]]) -> dict[str, str]:
    return {pair["key"]: pair.get("value", "") for pair in pairs}
