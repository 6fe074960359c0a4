"""A stored sweep, as its latest plan describes it. Superseded runs are out of reach from here."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from statistics import StatisticsError, fmean
from typing import TYPE_CHECKING, Literal

from pydantic import TypeAdapter, ValidationError

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import CurvePoint, Plan, PlannedRun, Status, Table, Variant
from fuzzy_rllib.search.records import Search, SearchTrial
from fuzzy_rllib.tracking import layout, searches
from fuzzy_rllib.tracking.backend import Entry, Result
from fuzzy_rllib.tracking.experiment import Experiment
from fuzzy_rllib.tracking.files import read_file, read_files
from fuzzy_rllib.tracking.lease import live_writer

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store

Need = Literal["train", "evaluate"] | None
_Scores = tuple[dict[str, dict[str, float]], dict[str, dict[str, list[float]]]]  # validation and test
_CURVE = TypeAdapter(list[CurvePoint])


@dataclass(frozen=True)
class StoredRun:
    """One variant on one seed. What training or evaluation has not yet given is None or empty."""

    variant: str
    seed: int
    identity: str
    evaluation_identity: str
    status: Status = "pending"
    reason: str | None = None
    run_id: str | None = None
    env_steps: int | None = None
    updates: int | None = None
    seconds: float | None = None
    parameters: int | None = None
    rules: int | None = None
    weights_sha256: str | None = None
    software: str | None = None
    validation: dict[str, dict[str, float]] = field(default_factory=dict)
    """Condition -> metric -> mean over the validation scenarios."""
    test: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """Condition -> metric -> one value per test scenario."""

    @property
    def scored(self) -> bool:
        return self.status in ("finished", "diverged")

    def score(self, condition: str, metric: str) -> float:
        """The mean over the test scenarios; NaN if there is none, or if any of them is not finite."""
        return scenario_mean(self.test.get(condition, {}).get(metric, []))

    def validation_score(self, condition: str, metric: str) -> float:
        return self.validation.get(condition, {}).get(metric, math.nan)


class StoredSweep:
    """A snapshot: it does not see what a running sweep stores later."""

    def __init__(self, experiment: Experiment, plan: Plan) -> None:
        self.experiment = experiment
        self.store = experiment.store
        self.plan = plan
        self.name = plan.name
        self.experiment_id = experiment.id
        self.summary_run_id = experiment.summary.run_id
        self.writer = live_writer(experiment)
        self.is_running = self.writer is not None
        self._variants = {variant.name: variant for variant in plan.variants}
        self._runs: dict[str, dict[int, StoredRun]] = {}

    def variant(self, name: str) -> Variant:
        if name not in self._variants:
            raise InputError(
                f"{self.name!r} has no variant {name!r}. Its variants are: {', '.join(self._variants)}."
            )
        return self._variants[name]

    def need(self, planned: PlannedRun) -> Need:
        return need(self.experiment, planned)

    def runs(self, variant: str | None = None) -> list[StoredRun]:
        """The runs of one variant or of all, in the plan's order, pending ones included."""
        names = self._variants if variant is None else [variant]
        return [run for name in names for run in self._runs_by_seed(name).values()]

    def run(self, variant: str, seed: int) -> StoredRun:
        runs = self._runs_by_seed(variant)
        if seed not in runs:
            seeds = ", ".join(map(str, runs))
            raise InputError(f"The variant {variant!r} has no seed {seed}. Its seeds are: {seeds}.")
        return runs[seed]

    def statuses(self) -> Counter[Status]:
        """How many runs have each status. No file is read for it."""
        return Counter(
            self._unscored(variant.name, planned).status
            for variant in self.plan.variants
            for planned in variant.runs
        )

    def checkpoint(self, run: StoredRun) -> bytes:
        if (checkpoint := read_checkpoint(self.experiment, run.identity)) is None:
            raise InputError(f"{run.variant}, seed {run.seed}, has no checkpoint: it is {run.status}.")
        return checkpoint

    def curve(self, run: StoredRun) -> list[CurvePoint]:
        """The learning curve of a run whose training has ended."""
        return self.parsed(run, layout.CURVE, _CURVE.validate_json) if run.weights_sha256 else []

    def curves(self, variant: str) -> dict[int, list[CurvePoint]]:
        """By seed."""
        runs = self._runs_by_seed(variant)
        trained = [run for run in runs.values() if run.weights_sha256]
        curves = self._files(trained, lambda _: layout.CURVE, _CURVE.validate_json)
        return {seed: curves.get(seed, []) for seed in runs}

    def tables(self, variant: str) -> dict[int, dict[str, Table]]:
        """What the variant's analyses measured of each scored run, by seed and name."""
        scored = [run for run in self.runs(variant) if run.scored]
        return self._files(scored, lambda run: layout.tables_path(run.evaluation_identity), json.loads)

    def file(self, run: StoredRun, name: str) -> bytes:
        return self.parsed(run, name, bytes)

    def parsed(self, run: StoredRun, name: str, parse: Callable[[bytes], Result]) -> Result:
        return read_file(self.experiment, self._entry(run), name, parse)

    def search_trials(self, search: Search) -> list[SearchTrial]:
        return searches.read_trials(self.experiment, search)

    def _runs_by_seed(self, variant: str) -> dict[int, StoredRun]:
        if variant not in self._runs:
            runs = {run.seed: self._unscored(variant, run) for run in self.variant(variant).runs}
            scored = [run for run in runs.values() if run.scored]
            scores = self._files(scored, lambda run: layout.scores_path(run.evaluation_identity), _scores)
            for seed, (validation, test) in scores.items():
                runs[seed] = replace(runs[seed], validation=validation, test=test)
            self._runs[variant] = runs
        return self._runs[variant]

    def _entry(self, run: StoredRun) -> Entry:
        return self.experiment.entries("run")[run.identity]

    def _files(
        self, runs: list[StoredRun], path_of: Callable[[StoredRun], str], parse: Callable[[bytes], Result]
    ) -> dict[int, Result]:
        """One file of each of a variant's runs, by seed."""
        contents = read_files(self.experiment, [(self._entry(run), path_of(run)) for run in runs], parse)
        return {run.seed: content for run, content in zip(runs, contents, strict=True)}

    def _unscored(self, variant: str, planned: PlannedRun) -> StoredRun:
        run = StoredRun(variant, planned.seed, planned.identity, planned.evaluation_identity)
        entry = self.experiment.entries("run").get(planned.identity)
        if entry is None:
            return run
        run = replace(run, run_id=entry.run_id, software=entry.tags.get(layout.SOFTWARE))
        if layout.TRAINING in entry.tags:
            training = layout.TrainingTag.model_validate_json(entry.tags[layout.TRAINING])
            run = replace(run, **training.model_dump(exclude={"checkpoint_sha256"}))
        elif entry.tags[layout.STATUS] == "failed":
            return replace(run, status="failed", reason=entry.tags.get(layout.REASON))

        evaluation = entry.tags.get(layout.EVALUATION + planned.evaluation_identity)
        if evaluation == layout.DONE:
            return run
        if entry.tags[layout.STATUS] in ("running", "interrupted"):
            running = entry.tags[layout.STATUS] == "running" and self.is_running
            return replace(run, status="running" if running else "interrupted", reason=None)
        return replace(run, status="failed" if evaluation else "pending", reason=evaluation)


def read_sweep(store: "Store", name: str) -> StoredSweep | None:
    experiment = Experiment.find(store, name)
    return _with_plan(experiment) if experiment else None


def read_sweeps(store: "Store") -> Iterator[StoredSweep]:
    """Each sweep that this release can read, by name."""
    backend = store.open()
    for header in sorted(backend.experiments(), key=lambda header: header.name):
        is_readable = header.tags.get(layout.FORMAT) == str(layout.FORMAT_VERSION)
        if is_readable and (sweep := _with_plan(Experiment(store, backend, header.id))):
            yield sweep


def _with_plan(experiment: Experiment) -> StoredSweep | None:
    if not (summary := experiment.entries("summary").get("summary")):
        return None
    try:
        plan = Plan.model_validate_json(experiment.artifacts(summary).read(layout.PLAN))
    except (FileNotFoundError, ValidationError):  # the next `run` stores it again
        return None
    return StoredSweep(experiment, plan)


def need(experiment: Experiment, planned: PlannedRun) -> Need:
    """What is left to do for a run of any plan. A diverged run is done; a failed one is tried again."""
    entry = experiment.entries("run").get(planned.identity)
    if entry is None or layout.TRAINING not in entry.tags:
        return "train"
    return None if planned.evaluation_identity in evaluations(entry) else "evaluate"


def evaluations(entry: Entry) -> set[str]:
    """The identities of those that are done."""
    done = (key for key, text in entry.tags.items() if text == layout.DONE)
    return {key.removeprefix(layout.EVALUATION) for key in done if key.startswith(layout.EVALUATION)}


def read_checkpoint(experiment: Experiment, identity: str) -> bytes | None:
    entry = experiment.entries("run").get(identity)
    if entry is None or layout.TRAINING not in entry.tags:
        return None
    training = layout.TrainingTag.model_validate_json(entry.tags[layout.TRAINING])

    def verified(checkpoint: bytes) -> bytes:
        if hashlib.sha256(checkpoint).hexdigest() != training.checkpoint_sha256:
            raise ValueError("another digest")
        return checkpoint

    return read_file(experiment, entry, layout.CHECKPOINT, verified)


def read_scores(experiment: Experiment, entry: Entry, evaluation_identity: str) -> _Scores:
    return read_file(experiment, entry, layout.scores_path(evaluation_identity), _scores)


def _scores(text: bytes) -> _Scores:
    """The file is strict JSON, with null for NaN."""
    scores = json.loads(text)
    validation = {
        condition: {metric: _number(value) for metric, value in metrics.items()}
        for condition, metrics in scores["validation"].items()
    }
    test = {
        condition: {metric: [_number(value) for value in values] for metric, values in metrics.items()}
        for condition, metrics in scores["test"].items()
    }
    return validation, test


def scenario_mean(values: list[float]) -> float:
    """Summed exactly, so that the same scores in another order are a tie and not a tiny difference."""
    try:
        return fmean(values)
    except (StatisticsError, OverflowError):
        return math.nan


def _number(value: float | None) -> float:
    return math.nan if value is None else float(value)
