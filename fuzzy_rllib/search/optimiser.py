"""Optuna's part: what to try next, and which settings mattered.

No Optuna study is kept. A batch is a function of the search and of the whole batches before it, so a search
is the same at any core count, after an interruption, and whether or not it is extended later.
"""

import statistics
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState

from fuzzy_rllib.search.ranking import counted, standing
from fuzzy_rllib.search.records import Proposal, Search, SearchTrial
from fuzzy_rllib.search.space import Dimension

RANDOM_TRIALS = 8
"""How many trials are drawn at random before TPE has enough to model."""
_REDRAWS = 200


def propose(search: Search, trials: Iterable[SearchTrial]) -> list[Proposal]:
    """What is missing from the first batch that is not whole; empty once the search has all its trials."""
    done = {trial.number: trial for trial in counted(search, trials)}
    missing = [number for number in range(search.trials) if number not in done]
    if not missing:
        return []
    start = missing[0] - missing[0] % search.batch
    earlier = [done[number] for number in range(start)]
    batch = _draw(search, earlier, count=min(search.batch, search.trials - start))
    cutoffs = [_cutoff(earlier, rung) for rung in range(len(search.rungs))]
    return [
        Proposal(number=number, values=values, cutoffs=cutoffs)
        for number, values in enumerate(batch, start)
        if number not in done
    ]


def importances(search: Search, trials: Iterable[SearchTrial]) -> dict[str, float]:
    """Each setting's share in what sets the best quarter of the trials apart (PED-ANOVA), largest first.

    The best are held against all trials, with stopped and failed ones ranked last. So a value that was seldom
    tried adds little to its setting's share, however badly it did. Empty if the trials are too few or too
    much alike to tell.
    """
    trials = counted(search, trials)
    if len(trials) < RANDOM_TRIALS or len({standing(search, trial) for trial in trials}) < 2:
        return {}
    study = _study(search, trials, with_rules=False)
    searched = [key for key in search.space if any(key in trial.values for trial in trials)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator, params=searched)
    return {key: float(share) for key, share in shares.items()}


def _cutoff(earlier: Sequence[SearchTrial], rung: int) -> float | None:
    """The median at this rung, among trials that have not failed; one trial is too few to judge by."""
    scores = [t.rung_scores[rung] for t in earlier if t.status != "failed" and len(t.rung_scores) > rung]
    return statistics.median(scores) if len(scores) > 1 else None


def _draw(search: Search, earlier: Sequence[SearchTrial], count: int) -> list[dict[str, Any]]:
    study = _study(search, earlier, with_rules=search.fewest_rules)
    tpe_seed, random_seed = (
        np.random.SeedSequence([search.sampler_seed, len(earlier)]).generate_state(2).tolist()
    )
    samplers = [
        TPESampler(seed=tpe_seed, n_startup_trials=RANDOM_TRIALS),
        *[RandomSampler(random_seed)] * _REDRAWS,
    ]
    tried = [trial.values for trial in earlier]
    for _ in range(count):
        # Training is repeatable, so a setting that was tried would tell nothing new: draw another.
        for study.sampler in samplers:
            trial = study.ask()
            values = _suggest(trial, search.space)
            if values not in tried:
                break
            study.tell(trial, state=TrialState.FAIL)
        tried.append(values)
    return tried[len(earlier) :]


def _study(search: Search, trials: Sequence[SearchTrial], with_rules: bool) -> optuna.Study:
    """Optuna is told each trial's rank, which puts finished, stopped and failed trials on one scale."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(directions=["maximize", "minimize"] if with_rules else ["maximize"])
    ranks = {each: rank for rank, each in enumerate(sorted({standing(search, trial) for trial in trials}))}
    most_rules = max((trial.rules or 0 for trial in trials), default=0)
    for trial in trials:
        rank, rules = ranks[standing(search, trial)], most_rules + 1 if trial.rules is None else trial.rules
        dimensions = {key: dimension for key, dimension in search.space.items() if key in trial.values}
        params = {
            key: dimension.choices.index(trial.values[key]) if dimension.choices else trial.values[key]
            for key, dimension in dimensions.items()
        }
        distributions = {key: _distribution(dimension) for key, dimension in dimensions.items()}
        values = [rank, rules] if with_rules else [rank]
        study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, values=values))
    return study


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices:  # by position, since Optuna takes no lists or mappings
        return CategoricalDistribution(range(len(dimension.choices)))
    low, high = dimension.extremes
    if dimension.range or dimension.log_range:
        return FloatDistribution(low, high, log=dimension.log_range is not None)
    return IntDistribution(low, high, log=dimension.log_integers is not None)


def _suggest(trial: optuna.Trial, space: dict[str, Dimension]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, dimension in space.items():
        if not dimension.applies(values):
            continue
        match _distribution(dimension):
            case CategoricalDistribution(choices=positions):
                values[key] = dimension.extremes[int(trial.suggest_categorical(key, positions) or 0)]
            case IntDistribution(low=low, high=high, log=log):
                values[key] = trial.suggest_int(key, low, high, log=log)
            case FloatDistribution(low=low, high=high, log=log):
                # Three digits are enough to matter, and few enough to copy into a sweep file.
                values[key] = min(
                    max(float(f"{trial.suggest_float(key, low, high, log=log):.3g}"), low), high
                )
    return values
