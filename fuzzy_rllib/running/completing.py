"""The steps of `run`, in order: plan, search, train, publish, register."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from fuzzy_rllib.answers.comparing import findings
from fuzzy_rllib.deploy.registering import register_winner
from fuzzy_rllib.execution.pool import Pool
from fuzzy_rllib.records import Plan, PlannedRun
from fuzzy_rllib.report.publishing import publish
from fuzzy_rllib.running.cohorts import Cohort, Need, missing_cohorts, spread, untrained
from fuzzy_rllib.running.progress import Progress
from fuzzy_rllib.running.schedule import Schedule
from fuzzy_rllib.running.searching import with_stored_winners
from fuzzy_rllib.running.work import UserCode, modules_to_preload
from fuzzy_rllib.sweep.dependencies import ready_searches
from fuzzy_rllib.sweep.planning import make_plan
from fuzzy_rllib.sweep.reading import locate
from fuzzy_rllib.tracking.store import Store
from fuzzy_rllib.tracking.writing import SweepWriter


def complete(
    sweep: str | Path,
    overrides: Sequence[str],
    store: Store,
    pool: Pool,
    quiet: bool,
    on_start: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """`on_start` is called once nothing can refuse the sweep any more."""
    plan = make_plan(sweep, overrides, store)
    code = UserCode.of(plan, locate(sweep).parent).at(pool.path_for_workers)
    if ready_searches(plan) and (earlier := store.find(plan.name)):
        # Before the plan is stored, or the winners' runs would be tagged as superseded.
        plan = with_stored_winners(plan, code.folder, earlier.search_trials)
    with Progress(plan.select, quiet) as progress:
        progress.warn(plan.warnings)
        pool.say = partial(progress.say, style="yellow")
        pool.reserve(plan.resources)
        if not store.exists():  # all is missing, and Ray can start while the store is created
            _start(pool, plan, untrained)
        with store.writing(plan) as writer:
            on_start()
            _train(plan, code, writer, pool, progress)
            progress.publishing()
            stored = writer.conclude()
            publish(stored)
            registration = register_winner(stored)
            runs = stored.runs()
        late_warnings = [registration.warning] if registration.warning else []
        progress.warn(late_warnings)
    return {
        "name": plan.name,
        "runs": len(runs),
        "trained": progress.trained,
        "evaluated": progress.evaluated,
        "trials": progress.trials,
        "problems": [
            {"variant": run.variant, "seed": run.seed, "status": run.status, "reason": run.reason}
            for run in runs
            if run.status != "finished"
        ],
        "comparisons": [finding.row() for finding in findings(stored)],
        "model": registration.address,
        "warnings": stored.plan.warnings + late_warnings,
    }


def _train(plan: Plan, code: UserCode, writer: SweepWriter, pool: Pool, progress: Progress) -> None:
    try:
        missing = _start(pool, plan, writer.need)
        progress.open(plan, missing, pool.workers)
        schedule = Schedule(plan, code, writer, progress)
        schedule.dispatch(pool)
        if pool.busy:  # matplotlib, MLflow and ONNX load now, not when all cores wait
            for module in ("report.page", "tracking.registry", "deploy.pulling"):
                import_module(f"fuzzy_rllib.{module}")
        schedule.finish(pool)
    finally:
        pool.stop()  # while the writer catches up


def _start(pool: Pool, plan: Plan, need: Callable[[PlannedRun], Need]) -> list[Cohort]:
    """Start as many workers as what is missing can use, and return that. Nothing missing starts no Ray."""
    if missing := missing_cohorts(plan, need):
        searches = [each.search for each in plan.variants if each.search and not each.search.winner]
        jobs = len(spread(missing, pool.most_workers)) + sum(search.batch - 1 for search in searches)
        pool.start(jobs, modules_to_preload(plan))
    return missing
