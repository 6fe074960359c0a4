"""What is stored of one run, and in which order: files first, then the tags that make them count."""

import hashlib
import platform
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic_core import to_json

from fuzzy_rllib.records import CurvePoint, PlannedRun, RunOutcome, Training, Variant
from fuzzy_rllib.tracking import layout
from fuzzy_rllib.tracking.arranging import Arrangement, parameters_of, withdraw_answer
from fuzzy_rllib.tracking.backend import Entry, Value
from fuzzy_rllib.tracking.credentials import hide
from fuzzy_rllib.tracking.experiment import Experiment
from fuzzy_rllib.tracking.reading import need, read_scores, scenario_mean

_STATES = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "diverged": "FAILED",
    "failed": "FAILED",
    "interrupted": "KILLED",
}
_LONGEST_REASON = 900


class Recorder:
    """Writes runs to MLflow, one call after another."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._runs = experiment.entries("run")
        self._curves: dict[str, list[CurvePoint]] = {}  # of the runs in training, by identity
        self._sent: dict[str, int] = {}  # how many points of each curve MLflow has

    def rearrange(self, arrangement: Arrangement) -> None:
        """Comes before any run is written."""
        self._arrangement = arrangement
        arrangement.apply()
        for identity in self._runs.keys() & arrangement.owners.keys():
            self._show_scores(identity)
            if need(self._experiment, arrangement.owners[identity][1]) is None:
                # An evaluation that this plan no longer wants may have failed, or been interrupted.
                entry = self._runs[identity]
                self._log_status(entry, _ending(entry.tags[layout.TRAINING]))

    def start(self, variant: Variant, planned: PlannedRun, evaluate_only: bool) -> None:
        entry = self._entry(variant, planned)
        tags: dict[str, str | None] = {layout.STATUS: "running", layout.REASON: None}
        if not evaluate_only:
            self._curves[planned.identity], self._sent[planned.identity] = [], 0
            results = (layout.TRAINING, layout.EVALUATION, layout.SHOWN)
            tags |= {key: None for key in entry.tags if key.startswith(results)} | {
                layout.SOFTWARE: _software()
            }
        if layout.REASON in entry.tags:
            self._experiment.artifacts(entry).delete(layout.TRACEBACK)
        self._log_status(entry, tags)
        if not evaluate_only:
            self._experiment.drop_metrics(entry)

    def add_points(self, planned: Mapping[int, PlannedRun], points: Iterable[CurvePoint]) -> None:
        for point in points:
            self._curves.setdefault(planned[point.seed].identity, []).append(point)

    def send_curves(self) -> None:
        for identity in self._curves:
            self._experiment.log(self._runs[identity], metrics=self._unsent_values(identity))

    def finish(self, variant: Variant, planned: PlannedRun, outcome: RunOutcome) -> None:
        entry = self._entry(variant, planned)
        metrics = self._unsent_values(planned.identity)
        curve = self._curves.pop(planned.identity, [])
        self._sent.pop(planned.identity, None)
        files, tags = dict(outcome.files), dict[str, str | None]()

        if training := outcome.training:
            files |= {layout.CHECKPOINT: training.checkpoint, layout.CURVE: _as_json(curve)}
            tags[layout.TRAINING] = _training_tag(training).model_dump_json()
            metrics += _training_values(training)
        trained = tags.get(layout.TRAINING) or entry.tags.get(layout.TRAINING)

        if outcome.failure:
            reason = hide(outcome.failure.reason)[:_LONGEST_REASON] or "unknown error"
            files[layout.TRACEBACK] = hide(outcome.failure.traceback).encode(errors="backslashreplace")
            tags |= {layout.STATUS: "failed", layout.REASON: reason}
            if trained:
                tags[layout.EVALUATION + planned.evaluation_identity] = f"evaluation failed: {reason}"
        else:
            assert trained, "an outcome without a failure follows training"
            assert outcome.evaluation, "an outcome without a failure has an evaluation"
            scores = {"validation": outcome.evaluation.validation, "test": outcome.evaluation.test}
            files[layout.scores_path(planned.evaluation_identity)] = _as_json(scores)
            files[layout.tables_path(planned.evaluation_identity)] = _as_json(outcome.evaluation.tables)
            tags |= {layout.EVALUATION + planned.evaluation_identity: layout.DONE} | _ending(trained)
            if planned.evaluation_identity == self._wanted(planned.identity):
                self._hide_scores(entry)
                metrics += _score_metrics(outcome.evaluation.validation, outcome.evaluation.test)
                tags[layout.SHOWN] = planned.evaluation_identity

        self._experiment.artifacts(entry).write(files)
        self._log_status(entry, tags, metrics)

    def interrupt_running(self) -> None:
        """Close whatever is open, whether this writer or a killed one began it."""
        self.send_curves()
        self._curves.clear()
        for entry in self._runs.values():
            status = entry.tags[layout.STATUS]
            self._log_status(entry, {layout.STATUS: "interrupted" if status == "running" else status})
        for kind in ("variant", "superseded", "search", "proposal"):
            for entry in self._experiment.entries(kind).values():
                if entry.state == "RUNNING":
                    self._experiment.log(entry, state="KILLED")

    def _log_status(
        self, entry: Entry, tags: Mapping[str, str | None], metrics: Iterable[Value] = ()
    ) -> None:
        self._experiment.log(entry, metrics=metrics, tags=tags, state=_STATES[tags[layout.STATUS] or ""])

    def _entry(self, variant: Variant, planned: PlannedRun) -> Entry:
        withdraw_answer(self._experiment)
        tags = {layout.STATUS: "running", layout.SOFTWARE: _software()}
        tags |= self._arrangement.labels(planned.identity)
        parameters = parameters_of(variant.settings) | {"seed": str(planned.seed)}
        return self._experiment.add("run", planned.identity, tags, parameters)

    def _unsent_values(self, identity: str) -> list[Value]:
        curve, first = self._curves.get(identity, []), self._sent.get(identity, 0)
        self._sent[identity] = len(curve)
        return list(curve_values(curve, first)) if first < len(curve) else []

    def _wanted(self, identity: str) -> str:
        return self._arrangement.owners[identity][1].evaluation_identity

    def _show_scores(self, identity: str) -> None:
        """Make the run's metrics those of the evaluation that the plan wants, or none until it is done."""
        entry, wanted = self._runs[identity], self._wanted(identity)
        if entry.tags.get(layout.SHOWN) == wanted:
            return
        self._hide_scores(entry)
        if entry.tags.get(layout.EVALUATION + wanted) == layout.DONE:
            metrics = _score_metrics(*read_scores(self._experiment, entry, wanted))
            self._experiment.log(entry, metrics=metrics, tags={layout.SHOWN: wanted})

    def _hide_scores(self, entry: Entry) -> None:
        self._experiment.log(entry, tags={layout.SHOWN: None})
        self._experiment.drop_metrics(entry, (f"{layout.TEST}/", f"{layout.CHOSEN}/"))


def curve_values(curve: list[CurvePoint], first: int = 0) -> Iterator[Value]:
    """The points from `first` on, against environment steps and against updates: one value to a step."""
    taken: set[tuple[str, int]] = set()
    for index, point in enumerate(curve):
        for name, value in point.values.items():
            for prefix, step in (((), point.env_steps), ((layout.BY_UPDATES,), point.updates)):
                place = _curve_key(prefix, name), step
                if place not in taken:  # updates stand still in a warm-up
                    taken.add(place)
                    if index >= first:
                        yield place[0], value, step


@cache
def _curve_key(prefix: tuple[str, ...], name: str) -> str:
    return layout.key(*prefix, *name.split("/", 1))


def score_values(prefix: str, scores: Mapping[str, Mapping[str, float]]) -> Iterable[Value]:
    return (
        (layout.key(prefix, condition, metric), value, 0)
        for condition, metrics in scores.items()
        for metric, value in metrics.items()
    )


def _score_metrics(
    validation: Mapping[str, Mapping[str, float]], test: Mapping[str, Mapping[str, list[float]]]
) -> list[Value]:
    means = {
        condition: {metric: scenario_mean(values) for metric, values in metrics.items()}
        for condition, metrics in test.items()
    }
    return [*score_values(layout.TEST, means), *score_values(layout.CHOSEN, validation)]


def _as_json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def _ending(training_tag: str) -> dict[str, str | None]:
    """The status and reason of a run that was evaluated."""
    training = layout.TrainingTag.model_validate_json(training_tag)
    return {layout.STATUS: training.status, layout.REASON: training.reason}


def _training_tag(training: Training) -> layout.TrainingTag:
    return layout.TrainingTag(
        **asdict(training) | {"reason": training.reason and training.reason[:_LONGEST_REASON]},
        checkpoint_sha256=hashlib.sha256(training.checkpoint).hexdigest(),
    )


def _training_values(training: Training) -> list[Value]:
    names = ("env_steps", "updates", "seconds", "parameters", "rules")
    return [(name, getattr(training, name), 0) for name in names if getattr(training, name) is not None]


@cache
def _software() -> str:
    """What must be equal for the same seed to give the same weights."""
    packages = [f"{name} {version(name)}" for name in ("fuzzy-rllib", "torch", "ray", "gymnasium", "numpy")]
    return ", ".join([*packages, f"Python {platform.python_version()}", platform.machine()])
