import math
import random
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzy_rllib.search.optimiser import importances, propose
from fuzzy_rllib.search.ranking import pareto_front, winner
from fuzzy_rllib.search.records import SearchTrial

SPACE = {
    "lr": {"log_range": [1e-5, 1]},
    "noise": {"range": [0, 1]},
    "kind": ["fuzzy", [8, 8]],
    "rules": {"log_integers": [1, 32], "when": {"kind": "fuzzy"}},
}


def finished(number, score, rules=None, values=None):
    return SearchTrial(
        number=number, values=values or {}, status="finished", score=score, rules=rules, rung_scores=[score]
    )


def outcome(proposal):
    """Best at lr = 1e-3; a learning rate above 0.1 diverges."""
    number, values = proposal.number, proposal.values
    if values["lr"] > 0.1:
        return SearchTrial(number=number, values=values, status="failed")
    return finished(number, -abs(math.log10(values["lr"]) + 3), values.get("rules", 40), values)


def complete(search, trials=(), finish=lambda batch: batch):
    trials = list(trials)
    while batch := propose(search, trials):
        trials += map(outcome, finish(batch))
    return sorted(trials, key=lambda trial: trial.number)


@pytest.mark.parametrize("fewest_rules", [False, True])
def test_a_search_is_the_same_however_it_is_interrupted_or_extended(search_of, fewest_rules):
    search = search_of(space=SPACE, trials=18, fewest_rules=fewest_rules)
    undisturbed = complete(search)
    assert [trial.number for trial in undisturbed] == list(range(18))
    assert complete(search, finish=lambda batch: [random.Random(len(batch)).choice(batch)]) == undisturbed
    assert complete(search, complete(search.model_copy(update={"trials": 10}))) == undisturbed
    assert complete(search.model_copy(update={"sampler_seed": 1})) != undisturbed


@pytest.fixture(scope="module")
def long_search(search_of):
    search = search_of(space=SPACE, trials=48)
    return search, complete(search)


def test_proposals_stay_in_the_space_and_its_conditions(long_search):
    for values in (trial.values for trial in long_search[1]):
        assert 1e-5 <= values["lr"] <= 1
        assert ("rules" in values) == (values["kind"] == "fuzzy")
        assert values.get("rules", 1) in range(1, 33)


def test_later_proposals_gather_at_the_optimum_and_its_setting_matters_most(long_search):
    search, trials = long_search
    # Under random sampling the median distance from the optimum is 1.25 decades.
    assert median(abs(math.log10(trial.values["lr"]) + 3) for trial in trials[24:]) < 0.6
    shares = importances(search, trials)
    assert (next(iter(shares)), set(shares)) == ("lr", set(SPACE))
    assert sum(shares.values()) == pytest.approx(1)


def test_equal_scores_give_no_importances(search_of):
    assert importances(search_of(), [finished(n, 500, values={"x": n / 12}) for n in range(12)]) == {}


def test_no_setting_is_tried_twice_while_another_is_untried(search_of):
    search = search_of(space={"lr": [1e-4, 1e-3, 1e-2], "rules": {"integers": [1, 4]}}, trials=13)
    trials = complete(search)
    assert len(trials) == 13
    assert len({tuple(trial.values.values()) for trial in trials[:12]}) == 12


def test_cutoffs_are_medians_of_whole_earlier_batches_without_failed_trials(search_of):
    search = search_of()
    assert [proposal.cutoffs for proposal in propose(search, [])] == [[None]] * 4
    trials = [finished(n, score, values={"x": n / 9}) for n, score in enumerate([1, 2, 9, 1000, 500])]
    trials[3] = trials[3].model_copy(update={"status": "failed", "score": None})
    assert [(p.number, p.cutoffs) for p in propose(search, trials)] == [(5, [2]), (6, [2]), (7, [2])]


def test_the_winner_is_the_smallest_within_the_tolerance(search_of):
    trials = [
        finished(0, 480, 2),
        finished(1, 500, 8),
        finished(2, 500, 4),
        finished(3, 500, 4),
        finished(4, 9, 1),
    ]
    assert winner(search_of(), trials).number == 2
    assert winner(search_of(tolerance=20), trials).number == 0
    assert winner(search_of(direction="min"), trials).number == 4
    assert winner(search_of(trials=2), trials).number == 1


def test_a_trial_that_did_not_finish_never_wins(search_of):
    unfinished = [
        SearchTrial(number=number, values={}, status=status, rung_scores=[500])
        for number, status in enumerate(["stopped", "failed"])
    ]
    assert winner(search_of(), unfinished) is None
    assert winner(search_of(), [*unfinished, finished(2, -500)]).number == 2


@settings(derandomize=True, max_examples=50)
@given(points=st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5)), max_size=12))
def test_the_front_is_what_nothing_dominates(search_of, points):
    front = pareto_front(search_of(), [finished(n, *point) for n, point in enumerate(points)])
    undominated = {p for p in points if not any(q != p and q[0] >= p[0] and q[1] <= p[1] for q in points)}
    assert [(trial.score, trial.rules) for trial in front] == sorted(undominated)
