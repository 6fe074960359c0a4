from types import SimpleNamespace

import pytest

from fuzzy_rllib.records import Plan
from fuzzy_rllib.search.records import SearchTrial
from fuzzy_rllib.sweep import compilation
from fuzzy_rllib.sweep.planning import freeze, make_plan

LONG = "algorithm: {name: ppo, updates: 80000}"


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    machine = SimpleNamespace(obstacle=None)
    monkeypatch.setattr(compilation, "obstacle", lambda: machine.obstacle)
    return machine


@pytest.fixture
def again(tmp_path):
    """Plans the same file as if a store held the given plan."""

    def plan(earlier, *overrides):
        stored = SimpleNamespace(plan=Plan.model_validate_json(earlier.model_dump_json()))
        return make_plan(tmp_path / "sweep.yaml", overrides, SimpleNamespace(find={earlier.name: stored}.get))

    return plan


def identities(plan):
    return {run.identity for variant in plan.variants for run in variant.runs}


def compiled_variants(plan):
    return [variant.name for variant in plan.variants if variant.settings.get("compiled")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", False),
        ("seeds: 1000", False),
        (LONG, True),
        (f"{LONG}\nseeds: 1", True),
        (f"{LONG}\nvariants: {{long: , short: {{algorithm.updates: 100}}}}", False),
        (f"{LONG}\ncompile: off", False),
        (f"{LONG}\ncompile:", True),
        ("algorithm: {name: dqn, env_steps: 100000}", True),
        ("algorithm: {name: fuzzy_q, env_steps: 1000000}\npolicy: fql", False),
        ("compile: true", True),
    ],
)
def test_auto_compiles_only_where_one_seed_would_gain(plan_of, text, expected):
    plan = plan_of(text)
    assert (plan.compiled, bool(compiled_variants(plan))) == (expected, expected)


def test_auto_does_without_a_compiler(plan_of, machine):
    machine.obstacle = "no compiler"
    assert identities(plan_of(LONG)) == identities(plan_of(LONG, "compile=false"))


@pytest.mark.parametrize(("first", "later"), [(None, "no compiler"), ("no compiler", None)])
def test_auto_keeps_its_choice_on_any_machine_at_any_length(plan_of, again, machine, first, later):
    machine.obstacle = first
    earlier = plan_of(LONG)
    machine.obstacle = later
    assert identities(again(earlier, "seeds=50")) > identities(earlier)
    assert again(earlier, "algorithm.updates=10").compiled == earlier.compiled == (first is None)
    assert again(earlier, f"compile={not earlier.compiled}").compiled != earlier.compiled


def test_only_what_is_compiled_changes_its_identity(plan_of):
    text = "variants: {learned: , table: {algorithm: fuzzy_q, policy: fql}}"
    off, on = plan_of(text, "compile=false"), plan_of(text, "compile=true")
    assert "compiled" not in off.model_dump_json()  # so it reads as a plan from before the setting
    assert compiled_variants(on) == ["learned"]
    assert identities(off) & identities(on) == {run.identity for run in off.variants[1].runs}


def test_a_search_is_the_same_either_way_and_its_winner_is_compiled(plan_of, machine, tmp_path):
    text = f"{LONG}\nvariants: {{tuned: {{search: {{space: {{algorithm.gamma: [0.9, 0.99]}}}}}}}}"
    off, on = plan_of(text, "compile=false"), plan_of(text)
    assert off.variants[0].search == on.variants[0].search
    machine.obstacle = "no compiler"
    winner = SearchTrial(number=0, values={"algorithm.gamma": 0.9}, status="finished", score=1)
    assert compiled_variants(freeze(on, tmp_path, "tuned", winner)) == ["tuned"]


@pytest.mark.parametrize(
    "study", ["msd_distillation", "ppo_anfis_cartpole", "ppo_anfis_rules", "ppo_anfis_search", "two_link_arm"]
)
def test_the_published_studies_stay_uncompiled(study):
    assert not make_plan(study).compiled


def test_another_word_is_refused(refusal):
    assert "auto, true or false" in refusal("compile: always")
