"""`run --debug`: one seed in the calling process, so that breakpoints work and errors keep their stack."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.execution.local_ray import rllib_in_this_process
from fuzzy_rllib.records import CurvePoint, RunOutcome, Variant
from fuzzy_rllib.running.trial import CohortJob, run_cohort
from fuzzy_rllib.sweep.planning import make_plan
from fuzzy_rllib.sweep.problems import listed, unknown
from fuzzy_rllib.sweep.reading import locate
from fuzzy_rllib.sweep.user_code import importable


def debug(
    sweep: str | Path, overrides: Sequence[str] = (), *, variant: str | None = None, seed: int | None = None
) -> dict[str, Any]:
    """Train and evaluate one run here, after its teachers. Starts no Ray and records nothing.

    Unless named, the run is the first variant's first seed. What the user's code raises passes through.
    """
    plan = make_plan(sweep, overrides)
    variants = {each.name: each for each in plan.variants}
    if variant is not None and variant not in variants:
        raise InputError(f"--variant: {unknown('variant', variant, variants)}")
    chain = [variants[variant] if variant else plan.variants[0]]
    seeds = [run.seed for run in chain[0].runs]
    if seed is None:
        seed = seeds[0]
    elif seed not in seeds:
        raise InputError(f"--seed: {chain[0].name} has no seed {seed}. Its seeds are: {listed(seeds)}.")
    while teacher := chain[0].teacher:
        chain.insert(0, variants[teacher])

    teachers: dict[int, bytes] = {}
    with importable(locate(sweep).parent, [stage.settings for stage in chain]), rllib_in_this_process():
        for stage in chain:
            outcome = _train(stage, seed, teachers)
            if outcome.training is None:
                break
            teachers = {seed: outcome.training.checkpoint}
    ending = outcome.failure or outcome.training
    scores = outcome.evaluation.test if outcome.evaluation else {}
    return {
        "variant": stage.name,
        "seed": seed,
        "status": outcome.training.status if outcome.training and not outcome.failure else "failed",
        "reason": ending and ending.reason,
        "weights_sha256": outcome.training and outcome.training.weights_sha256,
        "test": {
            condition: {metric: sum(values) / len(values) for metric, values in metrics.items()}
            for condition, metrics in scores.items()
        },
    }


def _train(variant: Variant, seed: int, teachers: dict[int, bytes]) -> RunOutcome:
    print(f"Training {variant.name}, seed {seed}, in this process. Nothing is recorded.", file=sys.stderr)
    [outcome] = run_cohort(CohortJob(variant.settings, [seed], teachers, {}), _print_points, debug=True)
    return outcome


def _print_points(points: list[CurvePoint]) -> None:
    for point in points:
        if scores := {key: value for key, value in point.values.items() if key.startswith("validation/")}:
            shown = "  ".join(f"{key} {value:.4g}" for key, value in scores.items())
            print(f"{point.env_steps:>12,} steps  {shown}", file=sys.stderr)
