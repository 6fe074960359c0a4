"""One sweep's MLflow experiment: its runs, fetched once and kept current, and the calls that change them."""

import math
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Self

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.backend import Artifacts, Backend, Change, Entry, Header, Value

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store

FOUNDER_SECONDS = 5
"""How long the command that created an experiment has to give it its summary run."""
_LONGEST_VALUE = 6000  # MLflow cuts longer parameters and tags, with a warning
_LONGEST_NAME = 250  # of a run; PostgreSQL refuses a longer one


class Experiment:
    """Every run is found by its kind and its identity, so no name of the user's ever enters a query."""

    def __init__(self, store: "Store", backend: Backend, experiment_id: str) -> None:
        self.store, self.backend, self.id = store, backend, experiment_id
        self._entries: dict[str, dict[str, Entry]] = {}
        self._twins: list[Entry] = []
        for entry in backend.runs(experiment_id):
            self._remember(entry)

    @classmethod
    def find(cls, store: "Store", name: str) -> Self | None:
        backend = store.open()
        header = backend.experiment(name)
        return cls(store, backend, header.id) if header and is_sweep(header) else None

    @property
    def summary(self) -> Entry:
        return self.entries("summary")["summary"]

    def tag(self, key: str, text: str) -> None:
        self.backend.tag_experiment(self.id, key, text)

    def entries(self, kind: layout.Kind) -> dict[str, Entry]:
        """The runs of one kind, by identity."""
        return self._entries.setdefault(kind, {})

    def artifacts(self, entry: Entry) -> Artifacts:
        return self.backend.artifacts(entry.artifact_uri)

    def add(
        self, kind: layout.Kind, identity: str, tags: Mapping[str, str], params: Mapping[str, str] = {}
    ) -> Entry:
        """The run of this identity. It is made if there is none, and completed if a kill cut that short."""
        entry = self.entries(kind).get(identity)
        if entry is None:
            tags = _birth_tags(self.backend, kind, identity) | _storable(tags)
            entry = self.entries(kind)[identity] = self.backend.create_run(self.id, tags, _storable(params))
        elif entry.parameter_count < len(params):
            stored = self.backend.tags_and_params(entry.run_id)[1]
            lacking = {key: text for key, text in params.items() if key not in stored}
            self.backend.change(entry.run_id, Change(params=_storable(lacking)))
            entry.parameter_count = len(params)
        return entry

    def remove(self, entry: Entry) -> None:
        self.backend.delete_run(entry.run_id)
        del self._entries[entry.tags[layout.KIND]][entry.tags[layout.IDENTITY]]

    def remove_twins(self) -> None:
        """A server may carry out a request for a run long after it was given up, and sent again."""
        if self.backend.was_away:
            self._twins = []
            for entry in self.backend.runs(self.id):
                self._remember(entry, replace=False)
        while self._twins:
            self.backend.delete_run(self._twins.pop().run_id)

    def log(
        self,
        entry: Entry,
        *,
        metrics: Iterable[Value] = (),
        tags: Mapping[str, str | None] = {},
        state: str | None = None,
    ) -> None:
        """One change. Non-finite values and whatever is so already are left out; None removes a tag."""
        texts = _storable({key: text for key, text in tags.items() if text is not None})
        change = Change(
            removed_tags=[key for key in tags if key not in texts and key in entry.tags],
            metrics=[(key, float(value), step) for key, value, step in metrics if math.isfinite(value)],
            tags={key: text for key, text in texts.items() if text != entry.tags.get(key)},
            state=None if state == entry.state else state,
        )
        if change.removed_tags or change.metrics or change.tags or change.state:
            self.backend.change(entry.run_id, change)
            entry.metric_keys.update(key for key, _, _ in change.metrics)
            # Replaced whole, because another thread may be reading them.
            kept = {key: text for key, text in entry.tags.items() if key not in change.removed_tags}
            entry.tags, entry.state = kept | dict(change.tags), state or entry.state

    def drop_metrics(self, entry: Entry, prefixes: tuple[str, ...] = ("",)) -> None:
        """Remove the metrics whose keys start so, with their whole history."""
        if dropped := {key for key in entry.metric_keys if key.startswith(prefixes)}:
            self.backend.drop_metrics(entry.run_id, dropped)
            entry.metric_keys -= dropped

    def _remember(self, entry: Entry, replace: bool = True) -> None:
        """Of two runs with one identity, the one that was written to has more tags."""
        if layout.IDENTITY not in entry.tags:
            return
        entries = self._entries.setdefault(entry.tags.get(layout.KIND, ""), {})
        identity = entry.tags[layout.IDENTITY]
        known = entries.setdefault(identity, entry)
        if known.run_id != entry.run_id:
            if replace and len(entry.tags) > len(known.tags):
                entries[identity], entry = entry, known
            self._twins.append(entry)


def is_sweep(header: Header) -> bool:
    if header.deleted or layout.FORMAT not in header.tags:
        return False
    if (version := header.tags[layout.FORMAT]) != str(layout.FORMAT_VERSION):
        raise InputError(
            f"The sweep {header.name!r} is stored in format {version}, and this release reads format"
            f" {layout.FORMAT_VERSION}. Upgrade fuzzy-rllib."
        )
    return True


def establish(store: "Store", backend: Backend, name: str) -> tuple[str, str]:
    """The ids of a sweep's experiment and summary run, made if need be. Commands that race get the same."""
    header, founded = backend.experiment(name), False
    if header and layout.FORMAT not in header.tags:
        raise InputError(f"{store} has an experiment {name!r} that is no sweep. Choose another `name`.")
    if header and header.deleted:  # to start afresh, but MLflow keeps a deleted experiment's name
        backend.rename_deleted_experiment(header.id, f"{name} (deleted, {header.id})")
    if not (header and is_sweep(header)):
        tags = {
            layout.FORMAT: str(layout.FORMAT_VERSION),
            "mlflow.experimentKind": "custom_model_development",  # model training, not GenAI
        }
        founded, header = backend.create_experiment(name, tags), backend.experiment(name)
        assert header
    deadline = time.monotonic() + (0 if founded else FOUNDER_SECONDS)
    while not (summaries := backend.runs(header.id, "summary")):
        if time.monotonic() >= deadline:
            backend.create_run(
                header.id, _birth_tags(backend, "summary", "summary") | {layout.NAME: "summary"}, {}
            )
        else:
            time.sleep(0.2)
    return header.id, max(summaries, key=lambda entry: len(entry.tags)).run_id


def _birth_tags(backend: Backend, kind: layout.Kind, identity: str) -> dict[str, str]:
    return {layout.KIND: kind, layout.IDENTITY: identity, layout.USER: backend.user}


def _storable(texts: Mapping[str, str]) -> dict[str, str]:
    """An error's message can hold anything, but a database takes neither NUL nor half a character."""

    def storable(key: str, text: str) -> str:
        longest = _LONGEST_NAME if key == layout.NAME else _LONGEST_VALUE
        return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")[:longest]

    return {key: storable(key, text) for key, text in texts.items()}
