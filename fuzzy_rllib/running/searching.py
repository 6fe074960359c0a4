"""Run a variant's search: its teachers first, then one batch of proposals after another."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fuzzy_rllib.execution.pool import Job, Work, WorkerDied
from fuzzy_rllib.records import Failure, Plan, RunOutcome, Variant
from fuzzy_rllib.running import work
from fuzzy_rllib.running.trial import CohortJob
from fuzzy_rllib.search import ranking
from fuzzy_rllib.search.records import Proposal, Search, SearchTrial
from fuzzy_rllib.sweep.dependencies import ready_searches
from fuzzy_rllib.sweep.planning import freeze

if TYPE_CHECKING:
    from fuzzy_rllib.running.progress import Progress
    from fuzzy_rllib.tracking.writing import SweepWriter

TrialReader = Callable[[Search], list[SearchTrial]]


def usable_trials(search: Search, read: TrialReader) -> list[SearchTrial]:
    """The stored trials that count. A search that ended with no winner is tried again, as a failed run is."""
    trials = ranking.counted(search, read(search))
    return [] if len(trials) == search.trials and not ranking.winner(search, trials) else trials


def with_stored_winners(plan: Plan, folder: Path, read: TrialReader) -> Plan:
    """The plan with the winner frozen of every search that has all its trials."""
    for variant in ready_searches(plan):
        assert variant.search
        trials = usable_trials(variant.search, read)
        if len(trials) == variant.search.trials and (winner := ranking.winner(variant.search, trials)):
            return with_stored_winners(freeze(plan, folder, variant.name, winner), folder, read)
    return plan


class RunningSearch:
    """Offers jobs until the search has ended, with a `winner` or with a `fault`."""

    def __init__(
        self, variant: Variant, code: work.UserCode, writer: "SweepWriter", progress: "Progress"
    ) -> None:
        assert variant.search
        self.variant, self.search = variant, variant.search
        self.code = code.named_by([variant.settings, *self.search.teachers])
        self.waiting: list[Job] = []
        self.winner: SearchTrial | None = None
        self.fault: str | None = None
        self.teachers: dict[int, bytes] = {}
        self._writer, self._progress = writer, progress
        self._untrained_teachers = list(self.search.teachers)
        self._trials = usable_trials(self.search, writer.search_trials)
        self._left_in_batch = 0
        progress.begin_search(variant, self._trials)
        self._go_on()

    def taught(self, teachers: dict[int, bytes]) -> None:
        self.teachers = teachers
        self._go_on()

    def tried(self, trial: SearchTrial) -> None:
        self._writer.log_trial(self.variant, trial)
        self._trials.append(trial)
        self._left_in_batch -= 1
        if self.fault is None:
            self._progress.tried(self.variant, self._trials)
            if not self._left_in_batch:
                self._go_on()

    def give_up(self, fault: str) -> None:
        self.fault = fault
        self.waiting.clear()

    def _go_on(self) -> None:
        from fuzzy_rllib.search.optimiser import propose  # a sweep without a search need not load Optuna

        if not (batch := propose(self.search, self._trials)):
            self.winner = ranking.winner(self.search, self._trials)
            if self.winner is None:
                first = ranking.counted(self.search, self._trials)[0]
                self.give_up(f"no trial finished; the first: {first.reason}")
        elif self._untrained_teachers:
            self.waiting = [_Teacher(self, self._untrained_teachers.pop(0))]
        else:
            self.waiting = [_Trial(self, proposal) for proposal in batch]
            self._left_in_batch = len(batch)


class _Teacher(Job):
    """Trains a teacher on the tuning seeds. These are no runs of the sweep, so they are not recorded."""

    def __init__(self, running: RunningSearch, settings: dict[str, Any]) -> None:
        self._running, self._settings = running, settings

    def begin(self) -> Work:
        running = self._running
        return partial(
            work.train, running.code, CohortJob(self._settings, running.search.seeds, running.teachers, {})
        )

    def on_result(self, result: list[RunOutcome]) -> None:
        for outcome in result:
            if outcome.failure and not outcome.training:
                return self.on_failure(outcome.failure)
        return self._running.taught({each.seed: each.training.checkpoint for each in result if each.training})

    def on_failure(self, failure: Failure) -> None:
        self._running.give_up(f"the teacher failed on the tuning seeds: {failure.reason}")


class _Trial(Job):
    def __init__(self, running: RunningSearch, proposal: Proposal) -> None:
        self._running, self._proposal = running, proposal

    def begin(self) -> Work:
        running = self._running
        return partial(work.try_proposal, running.code, running.search, self._proposal, running.teachers)

    def on_result(self, result: SearchTrial) -> None:
        self._running.tried(result)

    def on_failure(self, failure: Failure) -> None:
        if isinstance(failure, WorkerDied):  # the proposal may well be the cause, by taking all memory
            number, values = self._proposal.number, self._proposal.values
            self._running.tried(
                SearchTrial(number=number, values=values, status="failed", reason=failure.reason)
            )
        else:
            self._running.give_up(failure.reason)
