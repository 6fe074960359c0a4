"""Which trials of a search are better than which, and which one wins."""

from collections.abc import Iterable

from fuzzy_rllib.search.records import Search, SearchTrial


def counted(search: Search, trials: Iterable[SearchTrial]) -> list[SearchTrial]:
    """The trials within the search's budget, in order. More are on record if `trials` was lowered."""
    by_number = {trial.number: trial for trial in trials if trial.number < search.trials}
    return [by_number[number] for number in sorted(by_number)]


def gain(search: Search, score: float) -> float:
    """A score, turned so that more is better."""
    return score if search.direction == "max" else -score


def standing(search: Search, trial: SearchTrial) -> tuple[int, float]:
    """Sorts from worst to best: failed trials, stopped ones by how far they came, then finished ones."""
    if trial.score is not None:
        return len(search.rungs) + 1, gain(search, trial.score)
    if trial.status == "stopped":
        return len(trial.rung_scores), gain(search, trial.rung_scores[-1])
    return 0, 0.0


def pareto_front(search: Search, trials: Iterable[SearchTrial]) -> list[SearchTrial]:
    """The finished trials that outscore every trial with as few rules, from the fewest rules up."""
    finished = [trial for trial in counted(search, trials) if trial.score is not None]
    front: list[SearchTrial] = []
    for trial in sorted(finished, key=lambda trial: (_rules(trial), -standing(search, trial)[1])):
        if not front or standing(search, trial) > standing(search, front[-1]):
            front.append(trial)
    return front


def winner(search: Search, trials: Iterable[SearchTrial]) -> SearchTrial | None:
    """Of the trials within `tolerance` of the best score, the one with the fewest rules.

    Ties go to the better score, then the earlier trial. None if no trial finished.
    """
    front = pareto_front(search, trials)
    if not front:
        return None
    enough = standing(search, front[-1])[1] - search.tolerance
    return next(trial for trial in front if standing(search, trial)[1] >= enough)


def _rules(trial: SearchTrial) -> float:
    return float("inf") if trial.rules is None else trial.rules
