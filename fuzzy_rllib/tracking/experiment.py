"""One sweep's MLflow experiment: its runs, fetched once and kept current, and the calls that change them."""

import hashlib
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import database, layout
from fuzzy_rllib.tracking.artifacts import Artifacts, FolderArtifacts, ServerArtifacts

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store

PAGE_SIZE = 1000
_LONGEST_VALUE = 6000  # MLflow cuts longer parameters and tags, with a warning

Value = tuple[str, float, int]
"""A metric's key, value and step."""


@dataclass
class Entry:
    """What is known of one MLflow run."""

    run_id: str
    artifact_uri: str
    state: str
    """MLflow's own status: RUNNING, FINISHED, FAILED or KILLED."""
    tags: dict[str, str]
    metric_keys: set[str]

    @classmethod
    def of(cls, run: Run) -> Self:
        info = run.info
        return cls(info.run_id, info.artifact_uri, info.status, dict(run.data.tags), set(run.data.metrics))


class Experiment:
    """Every run is found by its kind and its identity, so no name of the user's ever enters a query."""

    def __init__(self, store: "Store", experiment_id: str) -> None:
        self.store = store
        self.id = experiment_id
        self._client = store.client
        self._entries: dict[str, dict[str, Entry]] = {}
        # Oldest first: runs that are added meanwhile cannot shift the pages.
        search = partial(self._client.search_runs, [self.id], order_by=["attributes.start_time ASC"])
        for run in _all_pages(search):
            if layout.IDENTITY in run.data.tags:
                self._remember(Entry.of(run))

    @classmethod
    def find(cls, store: "Store", name: str) -> Self | None:
        found = store.client.get_experiment_by_name(name)
        if found is None or found.lifecycle_stage != "active" or layout.FORMAT not in found.tags:
            return None
        if (version := found.tags[layout.FORMAT]) != str(layout.FORMAT_VERSION):
            raise InputError(
                f"The sweep {name!r} is stored in format {version}, and this release reads format"
                f" {layout.FORMAT_VERSION}. Upgrade fuzzy-rllib."
            )
        return cls(store, found.experiment_id)

    @classmethod
    def create(cls, store: "Store", name: str) -> Self:
        client = store.client
        if taken := client.get_experiment_by_name(name):
            if layout.FORMAT not in taken.tags:
                raise InputError(
                    f"{store} has an experiment {name!r} that is no sweep. Choose another `name`."
                )
            # Someone deleted the sweep to start afresh, but MLflow keeps a deleted experiment's name.
            client.restore_experiment(taken.experiment_id)
            client.rename_experiment(taken.experiment_id, f"{name} (deleted, {taken.experiment_id})")
            client.delete_experiment(taken.experiment_id)
        location = (store.folder / layout.ARTIFACTS / _folder_name(name)).as_uri() if store.folder else None
        tags = {
            layout.FORMAT: str(layout.FORMAT_VERSION),
            "mlflow.experimentKind": "custom_model_development",  # model training, not GenAI
        }
        return cls(store, client.create_experiment(name, location, tags))

    @property
    def summary(self) -> Entry:
        return self.entries("summary")["summary"]

    def tag(self, key: str, text: str) -> None:
        self._client.set_experiment_tag(self.id, key, text)

    def entries(self, kind: layout.Kind) -> dict[str, Entry]:
        """The runs of one kind, by identity."""
        return self._entries.setdefault(kind, {})

    def artifacts(self, entry: Entry) -> Artifacts:
        if self.store.folder:
            return FolderArtifacts(self.store.folder, entry.artifact_uri)
        return ServerArtifacts(self.store.uri, entry.artifact_uri)

    def add(
        self, kind: layout.Kind, identity: str, tags: Mapping[str, str], params: Mapping[str, str] = {}
    ) -> Entry:
        tags = {layout.KIND: kind, layout.IDENTITY: identity, "mlflow.user": os.getenv("USER", ""), **tags}
        entry = self._remember(Entry.of(self._client.create_run(self.id, tags=tags)))
        self.log(entry, params=params)
        return entry

    def remove(self, entry: Entry) -> None:
        self._client.delete_run(entry.run_id)
        del self._entries[entry.tags[layout.KIND]][entry.tags[layout.IDENTITY]]

    def log(
        self,
        entry: Entry,
        *,
        metrics: Iterable[Value] = (),
        params: Mapping[str, str] = {},
        tags: Mapping[str, str | None] = {},
    ) -> None:
        """One batch. Non-finite values and unchanged tags are left out; None removes a tag."""
        now = int(time.time() * 1000)
        finite = [
            Metric(key, float(value), now, step) for key, value, step in metrics if math.isfinite(value)
        ]
        changed = {
            key: text[:_LONGEST_VALUE]
            for key, text in tags.items()
            if text not in (None, entry.tags.get(key))
        }
        for key in [key for key, text in tags.items() if text is None and key in entry.tags]:
            self._client.delete_tag(entry.run_id, key)
            del entry.tags[key]
        entry.metric_keys.update(metric.key for metric in finite)
        self._client.log_batch(
            entry.run_id,
            finite,
            [Param(key, text[:_LONGEST_VALUE]) for key, text in params.items()],
            [RunTag(key, text) for key, text in changed.items()],
            synchronous=True,
        )
        entry.tags.update(changed)
        if layout.NAME in changed:
            self._client.update_run(entry.run_id, name=changed[layout.NAME])

    def set_state(self, entry: Entry, state: str) -> None:
        if state != entry.state:
            self._client.set_terminated(entry.run_id, state)
            entry.state = state

    def drop_metrics(self, entry: Entry, prefixes: tuple[str, ...] = ("",)) -> None:
        """Remove the metrics whose keys start so, with their whole history."""
        dropped = {key for key in entry.metric_keys if key.startswith(prefixes)}
        if not dropped:
            return
        if self.store.database:
            database.drop_metrics(self.store.database, entry.run_id, dropped)
        else:
            self._replace(entry, kept_keys=entry.metric_keys - dropped)
        entry.metric_keys -= dropped

    def _replace(self, entry: Entry, kept_keys: set[str]) -> None:
        """A tracking server cannot delete a metric, so a copy without it takes the run's place."""
        client, old = self._client, self._client.get_run(entry.run_id)
        new = client.create_run(self.id, old.info.start_time, run_name=old.info.run_name).info
        ServerArtifacts(self.store.uri, entry.artifact_uri).copy_to(
            ServerArtifacts(self.store.uri, new.artifact_uri)
        )
        history = [metric for key in kept_keys for metric in client.get_metric_history(entry.run_id, key)]
        client.log_batch(new.run_id, history, [Param(*item) for item in old.data.params.items()])
        client.log_batch(new.run_id, tags=[RunTag(*item) for item in entry.tags.items()])  # now it counts
        client.set_terminated(new.run_id, entry.state)
        client.delete_run(entry.run_id)
        entry.run_id, entry.artifact_uri = new.run_id, new.artifact_uri

    def _remember(self, entry: Entry) -> Entry:
        self._entries.setdefault(entry.tags.get(layout.KIND, ""), {})[entry.tags[layout.IDENTITY]] = entry
        return entry


def sweep_names(client: MlflowClient) -> list[str]:
    return sorted(
        found.name for found in _all_pages(client.search_experiments) if layout.FORMAT in found.tags
    )


def _all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = search(max_results=PAGE_SIZE)
    yield from page
    while page.token:
        page = search(max_results=PAGE_SIZE, page_token=page.token)
        yield from page


def _folder_name(sweep_name: str) -> str:
    """Plain ASCII, which reads the same in a URI, and distinct also where a file system ignores case."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", sweep_name)[:48]
    return f"{plain}-{hashlib.sha256(sweep_name.encode()).hexdigest()[:6]}"
