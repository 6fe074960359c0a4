"""The one writer of a sweep. Its calls return at once and a thread stores them: Tune never waits."""

import queue
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Self

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.records import CurvePoint, Plan, PlannedRun, RunOutcome, Variant
from fuzzy_rllib.search.records import Search, SearchTrial
from fuzzy_rllib.tracking import layout, reading, searches
from fuzzy_rllib.tracking.arranging import Arrangement, withdraw_answer
from fuzzy_rllib.tracking.experiment import Experiment
from fuzzy_rllib.tracking.lease import RENEW_SECONDS, Lease, live_writer
from fuzzy_rllib.tracking.recording import Recorder

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.store import Store

CURVE_SECONDS = 5
"""How often new curve points are sent. A call costs as much as 25 values, so they wait and go together."""


class SweepWriter:
    """Made by `Store.writing`. A fault in storing is raised by the next call, or when the block ends."""

    def __init__(self, store: "Store", plan: Plan) -> None:
        self._experiment = experiment = Experiment.find(store, plan.name) or Experiment.create(
            store, plan.name
        )
        if other := live_writer(experiment):
            raise InputError(
                f"The sweep {plan.name!r} is already being run, by process {other.pid} on {other.host}."
                " Wait for it, or stop it first."
            )
        summary = experiment.entries("summary").get("summary")
        self._summary = summary or experiment.add("summary", "summary", {layout.NAME: "summary"})
        self._plan = plan
        self._renew_lease()
        self._jobs: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._fault: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="mlflow-writer", daemon=True)

    def __enter__(self) -> Self:
        try:
            self._experiment.set_state(self._summary, "RUNNING")
            self._store_plan(self._plan)
            self._recorder = Recorder(self._experiment, Arrangement(self._experiment, self._plan))
            self._recorder.interrupt_running()
        except BaseException:
            self._release("KILLED")
            raise
        self._thread.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._jobs.put(self._recorder.interrupt_running)
        self._jobs.put(partial(self._release, "KILLED" if error_type else "FINISHED"))
        self._jobs.put(None)
        self._thread.join()
        if error_type is None:
            self._raise_fault()

    def need(self, planned: PlannedRun) -> reading.Need:
        """What is left to do for a run, counting everything that was handed over so far."""
        self._catch_up()
        return reading.need(self._experiment, planned)

    def checkpoint(self, planned: PlannedRun) -> bytes | None:
        self._catch_up()
        return reading.read_checkpoint(self._experiment, planned.identity)

    def adopt(self, plan: Plan) -> None:
        """Follow a new plan from here on, as after a search has frozen its winner."""
        self._submit(self._store_plan, plan)
        self._submit(self._recorder.rearrange, Arrangement(self._experiment, plan))

    def start(self, variant: Variant, seeds: Iterable[int], evaluate_only: bool = False) -> None:
        """Open these runs. Unless they are only evaluated, whatever an earlier attempt left is dropped."""
        planned = _by_seed(variant)
        for seed in seeds:
            self._submit(self._recorder.start, variant, planned[seed], evaluate_only)

    def log_points(self, variant: Variant, points: Iterable[CurvePoint]) -> None:
        planned = _by_seed(variant)
        for point in points:
            self._submit(self._recorder.add_point, planned[point.seed], point)

    def finish(self, variant: Variant, outcome: RunOutcome) -> None:
        self._submit(self._recorder.finish, variant, _by_seed(variant)[outcome.seed], outcome)

    def search_trials(self, search: Search) -> list[SearchTrial]:
        self._catch_up()
        return searches.read_trials(self._experiment, search)

    def log_trial(self, variant: Variant, trial: SearchTrial) -> None:
        self._submit(withdraw_answer, self._experiment)
        self._submit(searches.log_trial, self._experiment, variant.name, variant.search, trial)

    def _store_plan(self, plan: Plan) -> None:
        artifacts, text = self._experiment.artifacts(self._summary), plan.model_dump_json(indent=1).encode()
        with suppress(FileNotFoundError):
            if artifacts.read(layout.PLAN) == text:
                return
        files = {
            f"plans/{datetime.now(UTC):%Y-%m-%dT%H-%M-%S.%f}.json": text,
            "sweep.yaml": plan.source.encode(),
        }
        withdraw_answer(self._experiment)
        artifacts.write(files | {layout.PLAN: text})

    def _renew_lease(self) -> None:
        lease = Lease.of_this_process(self._experiment)
        self._experiment.log(self._summary, tags={layout.WRITER: lease.model_dump_json()})

    def _release(self, state: str) -> None:
        self._experiment.log(self._summary, tags={layout.WRITER: None})
        self._experiment.set_state(self._summary, state)

    def _submit(self, job: Callable[..., None], *arguments: object) -> None:
        self._jobs.put(partial(job, *arguments))
        self._raise_fault()

    def _catch_up(self) -> None:
        self._jobs.join()
        self._raise_fault()

    def _raise_fault(self) -> None:
        if self._fault:
            raise self._fault

    def _work(self) -> None:
        periods = {self._recorder.send_curves: CURVE_SECONDS, self._renew_lease: RENEW_SECONDS}
        last_done = dict.fromkeys(periods, time.monotonic())
        while True:
            try:
                job = self._jobs.get(timeout=1)
            except queue.Empty:
                pass
            else:
                if job is None:
                    return
                self._attempt(job)
                self._jobs.task_done()
            for chore, period in periods.items():
                if time.monotonic() - last_done[chore] >= period and layout.WRITER in self._summary.tags:
                    self._attempt(chore)
                    last_done[chore] = time.monotonic()

    def _attempt(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as fault:  # carry on: the other runs' results are still worth storing
            self._fault = self._fault or fault


def _by_seed(variant: Variant) -> dict[int, PlannedRun]:
    return {run.seed: run for run in variant.runs}
