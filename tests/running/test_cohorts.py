import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzy_rllib.records import PlannedRun, Variant
from fuzzy_rllib.running.cohorts import form_cohorts, spread


def cohorts_of(seeds, env_steps=100_000, parameters=30, need=lambda run: "train"):
    variant = Variant(
        name=f"{seeds} seeds of {env_steps} steps",
        settings={
            "env": "CartPole-v1",
            "algorithm": {"name": "dqn", "env_steps": env_steps, "learning_starts": 0},
            "policy": {"name": "mlp"},
        },
        runs=[PlannedRun(seed=seed, identity=str(seed), evaluation_identity="") for seed in range(seeds)],
        rules=None,
        parameters=parameters,
        metrics={},
        conditions=[],
    )
    return form_cohorts(variant, need)


def sizes(cohorts):
    return [len(cohort.runs) for cohort in cohorts]


def test_training_and_evaluation_form_cohorts_of_their_own():
    needs = ["train", None, "evaluate", "train"]
    cohorts = cohorts_of(4, need=lambda run: needs[run.seed])
    assert [(cohort.seeds, cohort.evaluate_only) for cohort in cohorts] == [([0, 3], False), ([2], True)]


@pytest.mark.parametrize(
    ("seeds", "parameters", "expected"),
    [(25, 30, [25]), (26, 30, [13, 13]), (10, 300_000, [3, 3, 2, 2]), (2, 5_000_000, [1, 1])],
)
def test_cohorts_are_capped_in_seeds_and_parameters(seeds, parameters, expected):
    assert sizes(cohorts_of(seeds, parameters=parameters)) == expected


@pytest.mark.parametrize(
    ("workers", "expected"), [(1, [10]), (2, [5, 5]), (3, [4, 3, 3]), (8, [2] * 5), (64, [1] * 10)]
)
def test_a_lone_cohort_is_split_only_as_far_as_that_shortens_it(workers, expected):
    assert sizes(spread(cohorts_of(10), workers)) == expected


def test_spare_workers_go_to_the_longest_cohort():
    assert sizes(spread(cohorts_of(10, 5000) + cohorts_of(6), 4)) == [10, 2, 2, 2]


def test_a_brief_cohort_stays_whole():
    assert sizes(spread(cohorts_of(10, env_steps=10), 8)) == [10]


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 60), st.integers(1, 10**6)), max_size=4), st.integers(1, 40))
def test_spreading_keeps_every_run_once_and_overfills_no_pool(variants, workers):
    cohorts = [cohort for seeds, steps in variants for cohort in cohorts_of(seeds, steps)]
    parts = spread(cohorts, workers)
    runs = [
        [(each.variant.name, seed) for each in group for seed in each.seeds] for group in (cohorts, parts)
    ]
    assert runs[0] == runs[1]
    assert len(cohorts) <= len(parts) <= max(workers, len(cohorts))
