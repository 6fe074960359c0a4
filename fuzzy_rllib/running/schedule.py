"""What the workers do next: searches before their winners, teachers before their students, longest first."""

import bisect
from functools import partial
from typing import TYPE_CHECKING

from fuzzy_rllib.execution.pool import Job, Pool, Work
from fuzzy_rllib.records import (
    CurvePoint,
    Failure,
    Plan,
    PlannedRun,
    Resumption,
    RunOutcome,
    Snapshot,
    Variant,
)
from fuzzy_rllib.running import work
from fuzzy_rllib.running.cohorts import Cohort, form_cohorts, spread
from fuzzy_rllib.running.progress import Progress
from fuzzy_rllib.running.resuming import announcement, resuming_for, snapshot_interval
from fuzzy_rllib.running.searching import RunningSearch
from fuzzy_rllib.running.trial import CohortJob
from fuzzy_rllib.sweep.dependencies import ready_searches, undecided
from fuzzy_rllib.sweep.planning import freeze

if TYPE_CHECKING:
    from fuzzy_rllib.tracking.writing import SweepWriter


class Schedule:
    """A variant is opened, and its cohorts are formed, once nothing that it waits for is left."""

    def __init__(self, plan: Plan, code: work.UserCode, writer: "SweepWriter", progress: Progress) -> None:
        self.code, self.writer, self.progress = code, writer, progress
        self.snapshot_interval = snapshot_interval()
        self._unopened = [variant.name for variant in plan.variants]
        self._unended: dict[str, set[int]] = {name: set() for name in self._unopened}  # the seeds under way
        self._claimed: set[str] = set()  # identities that an open variant works on
        self._may_open_more = True
        self._waiting: list[Cohort] = []  # the next to start is last
        self._teachers = {variant.teacher for variant in plan.variants}
        self._searches: dict[str, RunningSearch] = {}
        self._search_faults: dict[str, str] = {}
        self._follow(plan)

    def dispatch(self, pool: Pool) -> None:
        """Give each free worker a job, if one can start."""
        self._conclude_searches()
        while self._may_open_more:
            self._may_open_more = False
            candidates, self._unopened = self._unopened, []
            for name in candidates:
                if self._must_wait(self.variants[name]):
                    self._unopened.append(name)
                else:
                    self._open(self.variants[name])
        for search in self._searches.values():
            while search.waiting and pool.free:
                pool.submit(search.waiting.pop(0))
        if len(self._waiting) < pool.free and not self._searches:  # a search soon has more to hand out
            self._waiting = spread(self._waiting, pool.free)
        while self._waiting and pool.free:
            pool.submit(_CohortTrial(self, self._waiting.pop()))
        pool.expect(len(self._waiting) + sum(len(search.waiting) for search in self._searches.values()))

    def finish(self, pool: Pool) -> None:
        """Keep the workers busy until every variant has ended."""
        while pool.busy:
            pool.wait()
            self.dispatch(pool)

    def record(self, variant: Variant, outcomes: list[RunOutcome]) -> None:
        for outcome in outcomes:
            self.writer.finish(variant, outcome)
        self.progress.finish(variant, outcomes)
        self._unended[variant.name] -= {outcome.seed for outcome in outcomes}
        if not self._unended[variant.name]:
            self._end(variant)

    def teacher_runs(self, variant: Variant, seeds: set[int]) -> list[PlannedRun]:
        runs = self.variants[variant.teacher].runs if variant.teacher else []
        return [run for run in runs if run.seed in seeds]

    def _follow(self, plan: Plan) -> None:
        self._plan, self._undecided = plan, undecided(plan)
        self.variants = {variant.name: variant for variant in plan.variants}
        for variant in ready_searches(plan):
            if variant.name not in self._searches | self._search_faults:
                self._searches[variant.name] = RunningSearch(variant, self.code, self.writer, self.progress)

    def _conclude_searches(self) -> None:
        while ended := next((each for each in self._searches.values() if each.winner or each.fault), None):
            name = ended.variant.name
            del self._searches[name]
            self.progress.end_search(ended.variant, ended.winner)
            self._may_open_more = True
            if ended.winner:
                self.code.check()
                plan = freeze(self._plan, self.code.folder, name, ended.winner)
                self.writer.adopt(plan)
                self._follow(plan)
            else:
                self._search_faults[name] = f"the search for {name} failed: {ended.fault}"

    def _must_wait(self, variant: Variant) -> bool:
        if variant.teacher in self._unended or (variant.name in self._undecided and self._searches):
            return True
        # A twin, which differs only in its evaluation, must not train the same weights at the same time.
        return any(run.identity in self._claimed for run in variant.runs)

    def _open(self, variant: Variant) -> None:
        self._claimed |= {run.identity for run in variant.runs}
        needs = {run.seed: need for run in variant.runs if (need := self.writer.need(run))}
        self._unended[variant.name] = set(needs)
        self.progress.expect(variant, len(needs))
        if not needs:
            self._end(variant)
        elif stranded := self._stranded(variant, set(needs)):
            for outcome in stranded:
                self.writer.start(
                    variant, [outcome.seed], evaluate_only=needs.pop(outcome.seed) == "evaluate"
                )
            self.record(variant, stranded)
        for cohort in form_cohorts(variant, lambda run: needs.get(run.seed)):
            bisect.insort(self._waiting, cohort, key=self._urgency)

    def _stranded(self, variant: Variant, seeds: set[int]) -> list[RunOutcome]:
        """The runs that fail without starting, for want of a search's winner or of a teacher."""
        if variant.name in self._undecided:
            fault = self._search_faults.get(variant.name) or self._search_faults.get(variant.parent or "")
            reason = fault or "it waits for a search that failed"
        else:
            seeds = {
                run.seed for run in self.teacher_runs(variant, seeds) if self.writer.need(run) == "train"
            }
            reason = f"its teacher, {variant.teacher}, failed"
        return [RunOutcome(seed, failure=Failure(reason, traceback="")) for seed in sorted(seeds)]

    def _urgency(self, cohort: Cohort) -> tuple[bool, float]:
        return cohort.variant.name in self._teachers, cohort.rough_seconds

    def _end(self, variant: Variant) -> None:
        del self._unended[variant.name]
        self._claimed -= {run.identity for run in variant.runs}
        self._may_open_more = True


class _CohortTrial(Job):
    def __init__(self, schedule: Schedule, cohort: Cohort) -> None:
        self._schedule, self._cohort, self._variant = schedule, cohort, cohort.variant

    def begin(self) -> Work:
        schedule, cohort, variant = self._schedule, self._cohort, self._variant
        teachers = self._checkpoints(schedule.teacher_runs(variant, set(cohort.seeds)))
        trained = self._checkpoints(cohort.runs if cohort.evaluate_only else [])
        resuming = resuming_for(cohort, schedule.writer, schedule.snapshot_interval)
        schedule.writer.start(variant, cohort.seeds, evaluate_only=cohort.evaluate_only)
        schedule.progress.begin(cohort)
        settings = [schedule.variants[name].settings for name in (variant.name, variant.teacher) if name]
        job = CohortJob(variant.settings, cohort.seeds, teachers, trained, resuming)
        return partial(work.train, schedule.code.named_by(settings), job)

    def on_report(self, items: list[CurvePoint | Snapshot | Resumption]) -> None:
        writer, progress = self._schedule.writer, self._schedule.progress
        for item in items:
            if isinstance(item, Snapshot):
                writer.save_snapshot(self._variant, item)
            elif isinstance(item, Resumption):
                progress.say(announcement(self._cohort, item), "yellow" if item.refusal else "")
        points = [item for item in items if isinstance(item, CurvePoint)]
        writer.log_points(self._variant, points)
        progress.advance(self._cohort, points)

    def on_result(self, result: list[RunOutcome]) -> None:
        self._schedule.record(self._variant, result)

    def on_failure(self, failure: Failure) -> None:
        self.on_result([RunOutcome(seed, failure=failure) for seed in self._cohort.seeds])

    def _checkpoints(self, runs: list[PlannedRun]) -> dict[int, bytes]:
        return {run.seed: checkpoint for run in runs if (checkpoint := self._schedule.writer.checkpoint(run))}
