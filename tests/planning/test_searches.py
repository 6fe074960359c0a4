import pytest

from fuzzy_rllib.records import Plan
from fuzzy_rllib.search.records import SearchTrial
from fuzzy_rllib.search.tuning import trial_settings
from fuzzy_rllib.sweep.dependencies import ready_searches, undecided
from fuzzy_rllib.sweep.planning import freeze

SWEEP = """
    variants:
      fuzzy:
        search:
          trials: 6
          while_tuning: {algorithm.env_steps: 2048}
          space:
            algorithm.lr: {log_range: [1e-4, 1e-1]}
            policy.name: [tsk, tsk_grid]
            policy.rules: {integers: [1, 8], when: {policy.name: tsk}}
      neural: {policy: mlp, search: fuzzy}
"""
WINNER = SearchTrial(
    number=3,
    values={"algorithm.lr": 0.02, "policy.name": "tsk", "policy.rules": 5},
    status="finished",
    score=1,
)


def test_a_baseline_gets_the_same_budget_over_the_settings_it_has(plan_of):
    plan = plan_of(SWEEP)
    fuzzy, neural = (variant.search for variant in plan.variants)
    assert (neural.trials, neural.seeds) == (6, [1_000_000, 1_000_001, 1_000_002])
    assert (neural.space, neural.while_tuning) == (
        {"algorithm.lr": fuzzy.space["algorithm.lr"]},
        fuzzy.while_tuning,
    )
    assert Plan.model_validate_json(plan.model_dump_json()) == plan


def test_a_frozen_winner_is_the_variant_that_its_values_spell_out(tmp_path, plan_of):
    dependants = """
      student: {algorithm: {name: distill, teacher: fuzzy}}
    ablations: {of: fuzzy, variants: {constant: {policy.order: 0}}}
    """
    waiting = plan_of(SWEEP + dependants)
    frozen = freeze(waiting, tmp_path, "fuzzy", WINNER)
    spelt = plan_of("\n    variants:\n      fuzzy: {algorithm.lr: 0.02, policy.rules: 5}" + dependants)
    assert [variant.runs for variant in frozen.variants if variant.name != "neural"] == [
        variant.runs for variant in spelt.variants
    ]
    assert frozen.variants[0].search.winner == WINNER
    assert (undecided(waiting), undecided(frozen)) == ({"fuzzy", "neural", "constant"}, {"neural"})


def test_an_open_search_matches_no_run_of_its_placeholder_settings(plan_of):
    assert plan_of(SWEEP).variants[0].runs[0].identity != plan_of().variants[0].runs[0].identity


def test_a_student_is_tuned_after_its_teacher_and_on_the_teachers_winner(tmp_path, plan_of):
    student = "student: {algorithm: {name: distill, teacher: fuzzy}, search: {space: {policy.rules: [1, 2]}}}"
    plan = plan_of(SWEEP.replace("variants:", f"variants:\n      {student}"))
    assert [variant.name for variant in ready_searches(plan)] == ["fuzzy", "neural"]
    ready = ready_searches(freeze(plan, tmp_path, "fuzzy", WINNER))[0]
    assert (ready.name, [teacher["policy"]["rules"] for teacher in ready.search.teachers]) == ("student", [5])


def test_set_wins_over_the_space_and_over_while_tuning(plan_of):
    fuzzy, neural = plan_of(SWEEP, "algorithm.lr=0.5", "algorithm.env_steps=8192").variants
    assert (list(fuzzy.search.space), neural.search) == (["policy.name", "policy.rules"], None)
    algorithm = trial_settings(fuzzy.search, {"policy.rules": 3}).algorithm
    assert (algorithm.lr, algorithm.env_steps) == (0.5, 8192)


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ("variants.fuzzy.search.trials=50", True),
        ("variants.fuzzy.search.tolerance=5", True),
        ("variants.fuzzy.algorithm.env_steps=99999", True),
        ("evaluation.episodes=5", True),
        ("seeds=20", True),
        ("variants.fuzzy.search.seeds=4", False),
        ("variants.fuzzy.search.space.algorithm.lr.log_range=[1e-3, 1]", False),
        ("algorithm.gamma=0.5", False),
        ("evaluation.validation_episodes=3", False),
        ("select.metric=length", False),
    ],
)
def test_trials_are_kept_unless_their_scores_would_change(plan_of, change, same):
    before, after = (plan.variants[0].search.identity for plan in (plan_of(SWEEP), plan_of(SWEEP, change)))
    assert (before == after) is same


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("{seeds: [5, 6], space: {policy.rules: [1, 2]}}", "overlap the seeds that the sweep reports: 5"),
        ("{trials: 50000, space: {policy.rules: [1, 2]}}", "150,006 runs"),
        ("{trials: 3}", "no setting to search"),
        ("{trails: 3}", "Did you mean `trials`"),
        ("other", "unknown variant with a search of its own `other`"),
        ("{space: {rules: [1, 2]}}", "`policy.rules`"),
        ("{space: {policy.rulez: [1, 2]}}", "Did you mean `rules`"),
        (
            "{space: {policy.rules: {integers: [0, 2]}}}",
            "`policy.rules` should be greater than or equal to 1",
        ),
        ("{space: {policy.rules: {range: [1, 8]}}}", "whole number"),
        ("{space: {policy.rules: {integers: [8, 1]}}}", "low to high"),
        ("{space: {algorithm.lr: {log_range: [0, 1]}}}", "greater than 0"),
        ("{space: {algorithm.lr: {low: 0.1, high: 1}}}", "log_range"),
        ("{space: {policy.name: [tsk, mlp], policy.rules: [1, 2]}}", "unknown key `rules`"),
        (
            "{space: {policy.name: [tsk], policy.rules: {choices: [1], when: {policy.name: mlp}}}}",
            "its choices",
        ),
        (
            "{space: {policy.rules: {choices: [1], when: {policy.order: 0}}, policy.order: [0, 1]}}",
            "above it",
        ),
        ("{space: {evaluation.episodes: [1, 2]}}", "cannot be searched"),
        ("{space: {env: [CartPole-v1, Acrobot-v1]}}", "cannot be searched"),
        ("{space: {policy.rules: [1, 2]}, while_tuning: {policy.rules: 1}}", "both searched and fixed"),
        ("{space: {policy.name: [mlp]}, fewest_rules: true}", "`mlp` has none"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_any_trial(refusal, search, expected):
    message = refusal(f"variants:\n  a: {{search: {search}}}")
    assert message.startswith("sweep.yaml, line 2: ")
    assert expected in message


def test_more_trials_than_settings_are_warned_of(plan_of):
    (warning,) = plan_of(
        "variants: {a: {search: {space: {policy.rules: {integers: [1, 3]}, policy.order: [0, 1]}}}}"
    ).warnings
    assert "20 trials" in warning
    assert "6 settings" in warning
