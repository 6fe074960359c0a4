import subprocess
import sys

import pytest

from fuzzy_rllib.policies.registry import POLICIES
from fuzzy_rllib.records import Plan
from fuzzy_rllib.sweep.variant import VariantSettings

MIXED = """
    variants:
      fuzzy: {grid: {policy.rules: [2, 4]}}
      linear: {policy: {rules: 1, order: 0}}
      neural: {policy: {name: mlp, hidden: [8, 8]}}
"""


def setting(variants, section, key):
    return {name: variant.settings[section].get(key) for name, variant in variants.items()}


def test_four_keys_make_a_sweep(tmp_path, plan_of):
    plan = plan_of("algorithm: ppo\npolicy: tsk\nseeds:")
    assert [(variant.name, len(variant.runs)) for variant in plan.variants] == [("default", 10)]
    assert (plan.families, plan.warnings) == ([], [])


def test_variants_override_and_another_name_starts_afresh(variants_of):
    variants = variants_of(MIXED)
    expected = {"fuzzy/rules=2": 2, "fuzzy/rules=4": 4, "linear": 1, "neural": None}
    assert setting(variants, "policy", "rules") == expected
    assert {name: variant.rules for name, variant in variants.items()} == expected
    assert set(setting(variants, "algorithm", "env_steps").values()) == {4096}
    assert variants["neural"].parameters == (4 + 1) * 8 + (8 + 1) * 8 + (8 + 1) * 2
    assert variants["fuzzy/rules=4"].parameters == 4 * (4 + 4 + 2 * (1 + 4))


def test_a_plan_and_its_settings_survive_storage(plan_of):
    plan = plan_of(MIXED)
    assert Plan.model_validate_json(plan.model_dump_json()) == plan
    for variant in plan.variants:
        assert VariantSettings.model_validate(variant.settings).model_dump(mode="json") == variant.settings


def test_a_grid_is_every_combination_of_any_settings(variants_of):
    variants = variants_of("""
        variants:
          net:
            policy: mlp
            grid:
              policy.hidden: [[8], [8, 4]]
              algorithm: {lr: [1e-2, 1]}
              env.kwargs.max_episode_steps: [50]
    """)
    assert list(variants) == [
        f"net/hidden={hidden}/lr={lr}/max_episode_steps=50" for hidden in ("8", "8x4") for lr in ("0.01", "1")
    ]
    last = variants["net/hidden=8x4/lr=1/max_episode_steps=50"]
    assert last.grid == {"policy.hidden": [8, 4], "algorithm.lr": 1, "env.kwargs.max_episode_steps": 50}
    assert last.settings["env"]["kwargs"] == {"max_episode_steps": 50}


def test_a_grid_over_policies_keeps_the_variants_own_keys(variants_of):
    variants = variants_of("variants: {a: {policy.rules: 5, grid: {policy.name: [tsk, anfis]}}}")
    assert setting(variants, "policy", "rules") == {"a/name=tsk": 5, "a/name=anfis": 5}


def test_set_wins_over_every_variant_that_has_the_setting_and_names_stay_true(variants_of):
    variants = variants_of(MIXED, "policy.rules=3", "algorithm.lr=1e-4", "seeds=[7, 9]")
    assert setting(variants, "policy", "rules") == {"fuzzy/rules=3": 3, "linear": 3, "neural": None}
    assert set(setting(variants, "algorithm", "lr").values()) == {1e-4}
    assert {tuple(run.seed for run in variant.runs) for variant in variants.values()} == {(7, 9)}


def test_setting_a_teachers_rate_does_not_change_its_students_method(variants_of):
    text = "variants: {teacher: {}, student: {algorithm: {name: distill, teacher: teacher}, policy: tsk}}"
    variants = variants_of(text, "algorithm.lr=1e-4")
    assert setting(variants, "algorithm", "lr") == {"teacher": 1e-4, "student": None}
    assert variants["student"].settings["algorithm"]["fine_tuning"] == "evolution"


@pytest.mark.parametrize("order", [1, -1])
def test_set_can_swap_a_policy_in_either_order(variants_of, order):
    variants = variants_of("", *["policy.name=mlp", "policy.hidden=[3]"][::order])
    assert setting(variants, "policy", "hidden") == {"default": [3]}


def test_a_later_budget_in_steps_wins_over_an_earlier_one_in_updates(plan_of):
    plan = plan_of("algorithm: {name: ppo, updates: 100_000}", "algorithm.env_steps=2048")
    assert VariantSettings.model_validate(plan.variants[0].settings).algorithm.total_env_steps() == 2048


def test_a_default_that_depends_on_the_policy_is_written_into_the_plan(variants_of):
    for name, variant in variants_of("variants: {mlp: {policy: mlp}, tsk_grid: {policy: tsk_grid}}").items():
        assert variant.settings["algorithm"]["lr"] == POLICIES[name].default_lr


def test_set_reaches_the_sweeps_own_keys(plan_of):
    changes = ["name=1.10", "variants.fuzzy.grid.policy.rules=[8]", "compare.0.baseline=neural"]
    plan = plan_of(MIXED + "    compare: [{baseline: linear}]", *changes)
    assert (plan.name, plan.variants[0].name, plan.families[0].name) == (
        "1.10",
        "fuzzy/rules=8",
        "against neural",
    )


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("policy.rulez=3", "Did you mean `rules`"),
        ("polcy.rules=3", "Did you mean `policy`"),
        ("algorithm.lr=fast", "should be a number"),
        ("algorithm.lr=0,1", "0,1"),
        ("algorithm.lr", "KEY=VALUE"),
        ("variants.liner.policy.rules=3", "Did you mean `linear`"),
        ("seeds=0", "`seeds`"),
        ("policy=3", "`policy`"),
    ],
)
def test_a_bad_set_is_blamed_and_not_the_file(refusal, argument, expected):
    message = refusal(MIXED, argument)
    assert message.startswith(f"--set {argument}: ")
    assert expected in message


def test_ablations_change_their_parent_and_form_a_family_of_their_own(plan_of):
    plan = plan_of(
        MIXED
        + """
    compare: [{baseline: neural}]
    ablations:
      - of: fuzzy/rules=4
        variants:
          constant: {policy.order: 0}
          slow: {grid: {algorithm.lr: [1e-4]}}
    """
    )
    constant = plan.variants[4]
    assert (constant.parent, constant.rules, constant.settings["policy"]["order"]) == ("fuzzy/rules=4", 4, 0)
    main, ablations = ([(c.variant, c.baseline) for c in family.comparisons] for family in plan.families)
    assert main == [("fuzzy/rules=2", "neural"), ("fuzzy/rules=4", "neural"), ("linear", "neural")]
    assert ablations == [("constant", "fuzzy/rules=4"), ("slow/lr=0.0001", "fuzzy/rules=4")]
    assert plan.select.variants == ["fuzzy/rules=2", "fuzzy/rules=4", "linear"]


HUGE_GRID = ", ".join(f"env.kwargs.k{index}: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]" for index in range(12))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("variants:\n  a:\n  b:\n    algorithm: {gama: 0.9}", ["line 4", "Did you mean `gamma`"]),
        ("variants:\n  a:\n    grid:\n      policy.rules: [2, 0]", ["line 4", "`policy.rules`", "is 0"]),
        ("variants: {a: {polcy: {rules: 1}}}", ["variants.a", "Did you mean `policy`"]),
        ("variants: {a: 3}", ["`variants.a`", "is 3"]),
        ("variants: [a, b]", ["`variants` should be `key: value` pairs"]),
        ("variants: {'': {}}", ["name should be one line"]),
        ("variants: {a: {grid: {rules: [1]}}}", ["`policy.rules`"]),
        ("variants: {a: {grid: {policy.rules: 2}}}", ["list of values"]),
        ("variants: {a: {grid: {policy.rules: [2, 2.0]}}}", ["`a/rules=2` is given twice"]),
        ("grid: {policy.rules: [1, 2]}", ["inside a variant"]),
        ("ablations: {of: default, variants: {default: {}}}", ["`default` is given twice"]),
        ("ablations: {of: defualt, variants: {a: {}}}", ["Did you mean `default`"]),
        ("name:", ["`name` is missing"]),
        ("env:", ["`env.id` is missing"]),
        ("policy: {rules: 2}", ["`policy.name` is missing", "tsk_grid"]),
        ("policy: tks", ["unknown policy `tks`", "module:Class"]),
        ("policy: {name: tsk, rules: true}", ["`policy.rules` should be a number, but is true"]),
        ("policy: {name: tsk, rules: 2.5}", ["whole number, but is 2.5"]),
        ("policy: {name: mlp, hidden: [8, x]}", ["`policy.hidden[1]`"]),
        ("algorithm: {name: ppo, lr: .nan}", ["`algorithm.lr`", "finite"]),
        ("env: {id: Pendulum-v1, kwargs: {g: .inf}}", ["env.kwargs.g", "finite"]),
        ("env: {id: CartPole-v1, inputs: [{nam: x}]}", ["Did you mean `name`"]),
        ("env: Acrobat-v1", ["line 1", "Acrobot-v1"]),
        ("env: MountainCarContinuous-v0\nalgorithm: dqn", ["line 2", "discrete actions"]),
        ("evaluation:\n  conditions:\n    windy: {wind: 3}", ["line 3", "wind"]),
        ("evaluation: {checkpoint_metric: reward}", ["`reward`", "return, length"]),
        ("seeds: [4, 5, 4]", ["seed 4 is given twice"]),
        ("seeds: [-1]", ["`seeds[0]`"]),
        ("seeds: 100001", ["line 1", "100,001 runs", "100,000"]),
        (f"variants: {{a: {{grid: {{{HUGE_GRID}}}}}}}", ["6,000,000,000,000 runs"]),
        ("policy: {name: tsk, rules: 100001}", ["100,001", "100,000"]),
        ("policy: {name: tsk_grid, memberships: 18}", ["18^4 = 104,976", "100,000"]),
        ("policy: {name: mlp, hidden: [1e6, 1e6]}", ["`policy.hidden[0]`", "4096"]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_sweep_that_cannot_work_is_refused_with_its_cause(refusal, text, expected):
    message = refusal(text)
    assert message.startswith("sweep.yaml")
    assert [part for part in expected if part not in message] == []


def test_planning_loads_neither_ray_nor_mlflow_nor_optuna():
    script = (
        "import sys; from fuzzy_rllib.sweep.planning import make_plan; make_plan('ppo_anfis_search');"
        "print({'ray', 'mlflow', 'optuna'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
