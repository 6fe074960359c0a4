import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzy_rllib.errors import InputError
from fuzzy_rllib.sweep.planning import make_plan, plan_as_json
from fuzzy_rllib.sweep.reading import locate, parse_sweep, shipped

CLEAN = """\
name: café
env: CartPole-v1
seeds: 3
algorithm:
  name: ppo
  env_steps: 5000
  lr: 0.003
  normalise_advantages: false
policy: {name: tsk, rules: 3}
variants:
  many: {}
  one: {policy: {rules: 1}}
compare:
  - {baseline: one}
"""


def planned(path, data):
    path.write_bytes(data)
    plan = make_plan(path)
    return plan_as_json(plan), [variant.runs for variant in plan.variants]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip().encode(),
        f"---\n{CLEAN}...\n".encode(),
        f"{CLEAN}---\n".encode(),
        *(
            CLEAN.replace(clean, typed).encode()
            for clean, typed in [
                ("5000", "5e3"),
                ("5000", "5_000"),
                ("5000", "'5000'"),
                ("0.003", "3E-3"),
                ("0.003", ".003  # tuned"),
                ("0.003", "0.003\t"),
                ("lr: ", "lr:\t"),
                ("false", "no"),
                (" ", "\N{NO-BREAK SPACE}"),
                ("é", "e\N{COMBINING ACUTE ACCENT}"),
                ("ppo", "PPO"),
                ("seeds: 3", "seeds: [0,1,2]"),
                ("many: {}", "many:"),
                ("{policy: {rules: 1}}", "{policy.rules: 1}"),
                ("{policy: {rules: 1}}", "{policy: {name: TSK, rules: 1}}"),
                ("env: CartPole-v1", "env: {id: CartPole-v1, kwargs: }\nevaluation:\nselect:"),
                ("  - {baseline: one}", "  baseline: one\n  metric: return"),
                ("{name: tsk, rules: 3}", "{<<: {name: tsk, rules: 9}, rules: 3}"),
            ]
        ),
    ],
    ids=lambda saved: "",
)
def test_a_file_as_people_save_it_plans_like_the_clean_one(tmp_path, saved):
    assert planned(tmp_path / "saved.yaml", saved) == planned(tmp_path / "clean.yaml", CLEAN.encode())


@pytest.mark.parametrize("name", ["1", "1.10", "007", "no", "true", "1e3", "2024-01-31", "=", "<b>é"])
def test_names_stay_as_typed(plan_of, name):
    plan = plan_of(f"name: {name}\nvariants: {{a: , {name}: }}\ncompare: [{{baseline: {name}}}]")
    assert plan.name == plan.variants[1].name == plan.families[0].comparisons[0].baseline == name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("algorithm:\n  name: ppo\n  lr: 0,5", ["line 3", "`algorithm.lr`", "0,5"]),
        ("algorithm: {name: ppo, lr: 0,5}", ["line 1", "`algorithm.lr`", "0,5"]),
        ("algorithm: {name: ppo, env_steps: 20,000}", ["`algorithm.env_steps`", "20,000"]),
        ("env: {id: Pendulum-v1, kwargs: {g: 9,81}}", ["`env.kwargs.g`", "9,81"]),
        ("variants: {a: {grid: {algorithm.lr: [0,01]}}}", ["algorithm.lr", "0,01"]),
        ("variants: {a: {grid: {algorithm.clip: [1,5, 2,5]}}}", ["algorithm.clip", "1,5"]),
        ("seeds: 1, 2, 3", ["`seeds`", "[1, 2]"]),
        ("env: {id: CartPole-v1, kwargs: {sutton_barto_reward: no}}", ["true or false"]),
        ("policy: {name: 'mine:Net', bias: [off]}", ["`policy.bias[0]`", "true or false"]),
        ("algorithm: {name: ppo, env_steps: 20.000}", ["Write 20 or 20000"]),
        ("seeds: 0-9", ["a count, such as 10"]),
        ('name: "a\\0b"', ["one line"]),
        ("seeds: 3\nseeds: 4", ["line 2", "`seeds` is given twice, first on line 1"]),
        ("variants:\n  a: {policy.rules: 1, policy: {rules: 2}}", ["`policy.rules` is given twice"]),
        ("policy:\n  name: tsk\n\trules: 2", ["line 3", "tab"]),
        ("policy: {name: tsk, rules:2}", ["space after its colon"]),
        ("policy: {name: tsk\nseeds: 2", ["line 2", "starts on line 1"]),
        ("name: a\n---\nname: b", ["second document"]),
        ("name: !!python/name:os.getcwd", ["Tags are not read"]),
        ("seeds: *nowhere", ["line 1", "nowhere"]),
        ("seeds: &self [*self]", ["alias holds itself"]),
        ("seeds: " + "[" * 1200, ["nested too deeply"]),  # also after Inductor has raised the recursion limit
        ("seeds: " + "9" * 5000, ["`seeds`"]),
        ("name: a\nseeds: \x07", ["line 2", "control character"]),
        ("#" * 1_000_001, ["limit is 1,000,000"]),
        ("a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)), ["aliases"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_safely_is_refused_with_its_place(refusal, text, expected):
    message = refusal(text)
    assert message.startswith("sweep.yaml")
    assert [part for part in expected if part not in message] == []


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", "is empty"),
        (b"# soon\n", "is empty"),
        (b"- a", "A sweep needs"),
        (b"\nname: caf\xe9", "line 2.*UTF-8"),
    ],
)
def test_a_file_that_holds_no_sweep_says_so(tmp_path, data, expected):
    with pytest.raises(InputError, match=expected):
        planned(tmp_path / "sweep.yaml", data)


def test_tight_lists_of_whole_numbers_are_not_taken_for_decimals():
    assert parse_sweep("a: [64,64]\nb: [1,2,4,8]\nc: [0.1,0.05]", "f") == {
        "a": [64, 64],
        "b": [1, 2, 4, 8],
        "c": [0.1, 0.05],
    }


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("a1,: #é🙂"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("xy1", max_size=3), inner, max_size=3)
    ),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(json_values)
def test_json_reads_as_json_does(value):
    assert parse_sweep(json.dumps({"value": value}), "f") == {"value": value}


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text("{}[]:,-&*!|>'\"#%?<.\t\n 0a", max_size=3))
def test_a_slip_of_the_hand_never_gives_a_traceback(tmp_path_factory, start, length, typed):
    with contextlib.suppress(InputError):
        slipped = CLEAN[:start] + typed + CLEAN[start + length :]
        assert planned(tmp_path_factory.getbasetemp() / "slip.yaml", slipped.encode())[0]["runs"] > 0


def test_a_name_finds_a_shipped_sweep_and_a_wrong_one_is_corrected(tmp_path):
    assert locate("quickstart") == shipped()["quickstart"]
    with pytest.raises(InputError, match="Did you mean `quickstart`"):
        locate("quikstart")
    with pytest.raises(InputError, match="folder"):
        locate(tmp_path)


@pytest.mark.parametrize("name", shipped())
def test_every_shipped_sweep_plans_under_its_own_name_with_enough_seeds(name):
    plan = make_plan(name)
    assert plan.name == name
    assert [warning for warning in plan.warnings if "significance" in warning] == []
