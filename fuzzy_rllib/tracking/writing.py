"""The one writer of a sweep. Its calls return at once and a thread stores them: Tune never waits."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import CurvePoint, Plan, PlannedRun, RunOutcome, Snapshot, Variant
from fuzzy_rllib.search.records import Search, SearchTrial
from fuzzy_rllib.tracking import layout, reading, searches
from fuzzy_rllib.tracking.arranging import Arrangement, withdraw_answer
from fuzzy_rllib.tracking.backend import Backend
from fuzzy_rllib.tracking.backlog import Backlog
from fuzzy_rllib.tracking.experiment import Experiment, establish
from fuzzy_rllib.tracking.faults import Forbidden, StoreError
from fuzzy_rllib.tracking.lease import Lease
from fuzzy_rllib.tracking.recording import Recorder
from fuzzy_rllib.tracking.snapshots import Snapshots

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store

OUTAGE_SECONDS = 30 * 60.0
"""How long a server may stay away before `run` gives up."""
PARTING_SECONDS = 10.0
"""How long an interrupted `run` waits for a server that has gone quiet."""
_MOST_CHECKPOINT_BYTES = 64 * 2**20


@contextmanager
def sole_writer(store: "Store", plan: Plan) -> Iterator["SweepWriter"]:
    backend = store.open()
    backend.patience = OUTAGE_SECONDS
    try:
        experiment_id, summary_run_id = establish(store, backend, plan.name)
        with Lease(store, backend, plan.name, summary_run_id) as lease:
            writer = SweepWriter(Experiment(store, backend, experiment_id), plan)
            try:
                writer.begin()
                yield writer
                writer.catch_up()
            except BaseException:
                backend.patience = Backend.patience
                writer.close(partial(lease.release, "KILLED"), PARTING_SECONDS)
                raise
            writer.close(partial(lease.release, "FINISHED"), OUTAGE_SECONDS)
            writer.catch_up()
    except Forbidden:
        raise InputError(
            f"The account {backend.user!r} may not write the sweep {plan.name!r} at {store}. Choose another"
            f" `name`, or ask its owner to `fuzzy-rllib share` it with you."
        ) from None


class SweepWriter:
    """Made by `Store.writing`. A fault in storing is raised by the next call, or when the block ends.

    It remembers what it was handed, so that scheduling goes on while the store is behind or away.
    """

    def __init__(self, experiment: Experiment, plan: Plan) -> None:
        self._experiment, self._plan = experiment, plan
        self._recorder, self._snapshots = Recorder(experiment), Snapshots(experiment)
        self._evaluations = {  # of each trained identity
            identity: reading.evaluations(entry)
            for identity, entry in experiment.entries("run").items()
            if layout.TRAINING in entry.tags
        }
        self._searches = set(experiment.entries("search"))
        self._checkpoints: dict[str, bytes] = {}  # that a student or a twin will ask for
        self._checkpoint_bytes = 0
        self._unsaved: dict[str, Snapshot] = {}  # the newest of each run
        self._backlog = Backlog(self._recorder.send_curves, experiment.backend.together)

    def begin(self) -> None:
        """Store the plan, and put in order whatever a killed attempt left."""
        self._submit(self._experiment.remove_twins)
        self._submit(partial(self._experiment.log, self._experiment.summary, state="RUNNING"))
        self.adopt(self._plan)
        self._submit(self._recorder.interrupt_running)
        self.catch_up()

    def need(self, planned: PlannedRun) -> reading.Need:
        """What is left to do for a run, counting everything that was handed over so far."""
        if planned.identity not in self._evaluations:
            return "train"
        return None if planned.evaluation_identity in self._evaluations[planned.identity] else "evaluate"

    def checkpoint(self, planned: PlannedRun) -> bytes | None:
        if planned.identity not in self._checkpoints and planned.identity in self._evaluations:
            self.catch_up()
            return reading.read_checkpoint(self._experiment, planned.identity)
        return self._checkpoints.get(planned.identity)

    def adopt(self, plan: Plan) -> None:
        """Follow a new plan from here on, as after a search has frozen its winner."""
        self._plan, self._wanted_again = plan, _wanted_again(plan)
        self._submit(self._store_plan, plan)
        self._submit(self._recorder.rearrange, Arrangement(self._experiment, plan))

    def start(self, variant: Variant, seeds: Iterable[int], evaluate_only: bool = False) -> None:
        """Open these runs. Unless they are only evaluated, whatever an earlier attempt left is dropped."""
        planned = _by_seed(variant)
        for seed in seeds:
            if not evaluate_only:
                self._evaluations.pop(planned[seed].identity, None)
            self._submit(self._recorder.start, variant, planned[seed], evaluate_only)

    def log_points(self, variant: Variant, points: Iterable[CurvePoint]) -> None:
        points = list(points)
        self._submit(self._recorder.add_points, _by_seed(variant), points, size=len(pickle.dumps(points)))

    def finish(self, variant: Variant, outcome: RunOutcome) -> None:
        planned = _by_seed(variant)[outcome.seed]
        if outcome.training:
            self._evaluations.setdefault(planned.identity, set())
            self._keep(planned.identity, outcome.training.checkpoint)
        if outcome.evaluation and not outcome.failure:
            self._evaluations[planned.identity].add(planned.evaluation_identity)
        self._submit(self._recorder.finish, variant, planned, outcome, size=len(pickle.dumps(outcome)))
        if outcome.training:
            self._settle_snapshot(variant, planned)

    def save_snapshot(self, variant: Variant, snapshot: Snapshot) -> None:
        """Only a run's newest snapshot waits to be stored."""
        planned = _by_seed(variant)[snapshot.seed]
        self._unsaved[planned.identity] = snapshot
        self._submit(self._store_snapshot, variant, planned)

    def snapshot(self, variant: Variant, planned: PlannedRun) -> bytes | None:
        """None also while the store is away: starting over gives the same result."""
        if unsaved := self._unsaved.get(planned.identity):
            return unsaved.data
        return None if self._experiment.backend.is_away else self._snapshots.read(variant, planned)

    def search_trials(self, search: Search) -> list[SearchTrial]:
        if search.identity not in self._searches:
            return []
        self.catch_up()
        return searches.read_trials(self._experiment, search)

    def log_trial(self, variant: Variant, trial: SearchTrial) -> None:
        assert variant.search
        self._searches.add(variant.search.identity)
        self._submit(withdraw_answer, self._experiment)
        self._submit(searches.log_trial, self._experiment, variant.name, variant.search, trial)

    def catch_up(self) -> None:
        """Wait until the store holds all that was handed over."""
        self._backlog.catch_up()
        self._raise_fault()

    def conclude(self) -> reading.StoredSweep:
        """The sweep once its training has ended. What is published through it is written as its runs were."""
        self._submit(self._recorder.interrupt_running)
        self._submit(self._experiment.remove_twins)
        self.catch_up()
        return reading.StoredSweep(self._experiment, Plan.model_validate_json(self._plan.model_dump_json()))

    def close(self, release: Callable[[], None], longest_silence: float) -> None:
        def last_job() -> None:
            try:
                store_failed = isinstance(self._backlog.fault, StoreError)
                if not store_failed:  # else it has less than is known here
                    with self._experiment.backend.together():
                        self._recorder.interrupt_running()
            finally:
                release()

        self._backlog.close(last_job)
        while not self._backlog.catch_up(timeout=0.5) and self._experiment.backend.silence < longest_silence:
            pass

    def _keep(self, identity: str, checkpoint: bytes) -> None:
        if identity in self._wanted_again and self._checkpoint_bytes < _MOST_CHECKPOINT_BYTES:
            self._checkpoints[identity] = checkpoint
            self._checkpoint_bytes += len(checkpoint)

    def _settle_snapshot(self, variant: Variant, planned: PlannedRun) -> None:
        last = self._unsaved.pop(planned.identity, None)
        if last and last.final and not self._experiment.backend.is_away:  # an outage would pile them up
            self._submit(self._snapshots.write, variant, planned, last, size=len(last.data))
        self._submit(self._snapshots.settle, planned)

    def _store_snapshot(self, variant: Variant, planned: PlannedRun) -> None:
        if snapshot := self._unsaved.pop(planned.identity, None):
            self._snapshots.write(variant, planned, snapshot)

    def _store_plan(self, plan: Plan) -> None:
        artifacts = self._experiment.artifacts(self._experiment.summary)
        text = plan.model_dump_json(indent=1).encode()
        with suppress(FileNotFoundError):
            if artifacts.read(layout.PLAN) == text:
                return
        files = {
            f"plans/{datetime.now(UTC):%Y-%m-%dT%H-%M-%S.%f}.json": text,
            "sweep.yaml": plan.source.encode(),
        }
        withdraw_answer(self._experiment)
        artifacts.write(files | {layout.PLAN: text})

    def _submit(self, job: Callable[..., None], *arguments: object, size: int = 0) -> None:
        self._backlog.put(partial(job, *arguments), size)
        self._raise_fault()

    def _raise_fault(self) -> None:
        if self._backlog.fault:
            raise self._backlog.fault


def _wanted_again(plan: Plan) -> set[str]:
    """The identities whose checkpoint a student needs, or a variant that differs only in its evaluation."""
    teachers = {variant.teacher for variant in plan.variants}
    uses = Counter(run.identity for variant in plan.variants for run in variant.runs)
    return {
        run.identity
        for variant in plan.variants
        for run in variant.runs
        if variant.name in teachers or uses[run.identity] > 1
    }


def _by_seed(variant: Variant) -> dict[int, PlannedRun]:
    return {run.seed: run for run in variant.runs}
