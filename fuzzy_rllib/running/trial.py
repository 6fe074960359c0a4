"""One cohort from its settings to its outcomes. It needs neither a running Ray nor MLflow."""

import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fuzzy_rllib.algorithms.snapshots import Resuming
from fuzzy_rllib.algorithms.training import repeatable_arithmetic, train
from fuzzy_rllib.algorithms.validation import Trained
from fuzzy_rllib.analysis import registry as analyses
from fuzzy_rllib.analysis.evaluation import Arena
from fuzzy_rllib.analysis.playing import Episodes
from fuzzy_rllib.analysis.subject import Subject
from fuzzy_rllib.cohort.rollouts import Diverged
from fuzzy_rllib.cohort.streams import reporting_scenarios, validation_scenarios
from fuzzy_rllib.deploy.artifacts import files_for
from fuzzy_rllib.envs.describing import describe, measure_ranges
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.records import Evaluation, Failure, RunOutcome, Training
from fuzzy_rllib.sweep.variant import VariantSettings

OnPoints = Callable[[list[Any]], None]
"""Gets each `CurvePoint`; for a job with `resuming`, each `Snapshot` and `Resumption` too."""


@dataclass(frozen=True)
class CohortJob:
    settings: dict[str, Any]
    """A `Variant`'s settings."""
    seeds: list[int]
    teachers: dict[int, bytes] = field(default_factory=dict)
    """The teacher's checkpoints, by seed."""
    trained: dict[int, bytes] = field(default_factory=dict)
    """The seeds' own checkpoints. With these, the job only evaluates."""
    resuming: Resuming | None = None
    """Without this, the job takes no snapshots."""


class StopCohort(Exception):
    """Raised from `on_points`, it ends the cohort and passes through `run_cohort`."""


@dataclass
class _Run:
    """One seed on its way to an outcome."""

    seed: int
    checkpoint: Checkpoint | None = None
    trained: Trained | None = None
    validation: dict[str, Episodes] = field(default_factory=dict)
    test: dict[str, Episodes] = field(default_factory=dict)
    error: Exception | None = None


@repeatable_arithmetic()
def run_cohort(job: CohortJob, on_points: OnPoints, debug: bool = False) -> list[RunOutcome]:
    """Train and evaluate. An error fails the seeds that it touches, or with `debug` is raised."""
    runs = [_Run(seed) for seed in job.seeds]
    settings = VariantSettings.model_validate(job.settings)
    teachers: dict[int, Checkpoint] = {}
    try:
        teachers = {seed: Checkpoint.from_bytes(data) for seed, data in job.teachers.items()}
        if job.trained:
            for run in runs:
                run.checkpoint = Checkpoint.from_bytes(job.trained[run.seed])
        else:
            _train(runs, settings, teachers, job.resuming, on_points)
        for condition, keywords in settings.evaluation.conditions.items():
            _evaluate(runs, settings, condition, settings.env.under(keywords))
    except StopCohort:
        raise
    except Exception as error:
        for run in runs:
            run.error = run.error or error
    outcomes = [_conclude(run, settings, teachers.get(run.seed)) for run in runs]
    if debug and (first_error := next((run.error for run in runs if run.error), None)):
        raise first_error
    return outcomes


def _train(
    runs: list[_Run],
    settings: VariantSettings,
    teachers: dict[int, Checkpoint],
    resuming: Resuming | None,
    on_points: OnPoints,
) -> None:
    task = measure_ranges(describe(settings.env), settings.env)
    seeds, stages = [run.seed for run in runs], settings.evaluation.validations
    cohort = settings.cohort(task, seeds, teachers=teachers, stages=stages)
    trainings = train(cohort, settings.evaluation, on_points, resuming, report=on_points)
    for run, trained in zip(runs, trainings, strict=True):
        if trained.stopped_by is None or isinstance(trained.stopped_by, Diverged):
            run.trained, run.checkpoint = trained, trained.checkpoint
        else:
            run.error = trained.stopped_by


def _evaluate(runs: list[_Run], settings: VariantSettings, condition: str, env: EnvSettings) -> None:
    """Play one condition's validation and test scenarios with every seed that has not failed."""
    checkpoints = {run.seed: run.checkpoint for run in runs if run.checkpoint and not run.error}
    if not checkpoints:
        return
    playing = [run for run in runs if run.seed in checkpoints]
    policies, task = [each.policy for each in checkpoints.values()], checkpoints[playing[0].seed].task
    shared = validation_scenarios(settings.evaluation.validation_episodes)
    own = [reporting_scenarios(seed, settings.evaluation.episodes) for seed in checkpoints]
    with closing(Arena(policies, task, env, len(shared))) as arena:
        # A bundle is checked on states of the first condition's validation episodes.
        validation = arena.play([shared] * len(playing), trajectories=not playing[0].validation)
    with closing(Arena(policies, task, env, len(own[0]))) as arena:
        test = arena.play(own)
    for run, *played in zip(playing, validation, test, strict=True):
        for by_condition, episodes in zip((run.validation, run.test), played, strict=True):
            if isinstance(episodes, Exception):
                run.error = run.error or episodes
            else:
                by_condition[condition] = episodes


def _conclude(run: _Run, settings: VariantSettings, teacher: Checkpoint | None) -> RunOutcome:
    training = _training_record(run.trained) if run.trained else None
    if run.checkpoint and not run.error:
        try:
            subject = Subject(run.seed, settings.env, settings.evaluation, run.checkpoint, teacher)
            evaluation = Evaluation(
                validation={condition: episodes.means() for condition, episodes in run.validation.items()},
                test={condition: episodes.metrics for condition, episodes in run.test.items()},
                tables=analyses.measure(settings.evaluation.analyses, subject),
            )
            states = np.concatenate(next(iter(run.validation.values())).obs)
            files = files_for(run.checkpoint, states, run.trained.covered if run.trained else None)
            return RunOutcome(run.seed, training, evaluation, files=files)
        except Exception as error:
            run.error = error
    reason = f"{type(run.error).__name__}: {run.error}"
    return RunOutcome(
        run.seed, training, failure=Failure(reason, "".join(traceback.format_exception(run.error)))
    )


def _training_record(trained: Trained) -> Training:
    checkpoint, cause = trained.checkpoint, trained.stopped_by
    return Training(
        status="diverged" if cause else "finished",
        reason=f"{cause}; scored on its checkpoint at {trained.env_steps:,} steps" if cause else None,
        env_steps=trained.env_steps,
        updates=trained.updates,
        seconds=trained.seconds,
        parameters=checkpoint.settings.parameters_in(checkpoint.policy),
        rules=checkpoint.settings.rules_in(checkpoint.policy, checkpoint.task),
        weights_sha256=checkpoint.weights_sha256,
        checkpoint=checkpoint.to_bytes(),
    )
