"""Every format of every policy against its torch `Controller`, on states that `pull` did not check."""

import ctypes
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fuzzy_rllib.deploy import bundle, rule_system
from fuzzy_rllib.deploy.inference import Inference
from fuzzy_rllib.deploy.loading import load_policy
from fuzzy_rllib.deploy.recording import ExportError, near_ties
from fuzzy_rllib.deploy.verification import compiled
from fuzzy_rllib.deploy.wording import labels, rule_texts
from fuzzy_rllib.envs.task import Input
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies import denfis, sets
from fuzzy_rllib.policies.registry import POLICIES
from fuzzy_rllib.policies.tsk import OUT_OF_REACH

needs_compiler = pytest.mark.skipif(shutil.which("cc") is None, reason="needs a C compiler")

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", "-Wshadow"]
SMALL = {"hidden": [6, 5], "rules": 3, "consequent_std": 0.1}
IN_FLL = [
    ({"name": "tsk", "rules": 4}, "discrete"),
    ({"name": "tsk", "rules": 1}, "continuous"),
    ({"name": "tsk", "rules": 1, "order": 0}, "discrete"),
    ({"name": "tsk", "rules": 5, "sets": "triangular"}, "continuous"),
    ({"name": "tsk_grid", "memberships": 3, "sets": "triangular"}, "discrete"),
    ({"name": "tsk_grid", "memberships": 4, "order": 1, "learn_premises": True}, "single"),
    ({"name": "fuzzy_pd"}, "discrete"),
    ({"name": "fuzzy_pd"}, "single"),
    ({"name": "fql"}, "continuous"),
    ({"name": "fql", "memberships": 2}, "discrete"),
    ({"name": "dfql", "discrete": True, "levels": 5}, "continuous"),
    ({"name": "tsk", "rules": 3, "output": "command"}, "discrete"),
]
BEYOND_FLL = [
    ({"name": "anfis", **SMALL}, "discrete"),
    ({"name": "anfis", "sets": "triangular", **SMALL}, "continuous"),
    ({"name": "anfis", "reading": "features", **SMALL}, "continuous"),
    ({"name": "denfis", "threshold": 0.15}, "continuous"),
    ({"name": "denfis", "threshold": 0.3, "nearest": 1}, "discrete"),
    ({"name": "denfis", "nearest": 20}, "continuous"),  # more than its second link has
]
WITHOUT_RULES = [
    ({"name": "mlp", "hidden": [8], "activation": "tanh"}, "continuous"),
    ({"name": "pid", "ki": 0}, "discrete"),
    ({"name": "lqr", "a": (-np.eye(4)).tolist(), "b": [[0.1]] * 4, "dt": 0.1}, "single"),
    ({"name": "saturating", "band": 0.3}, "continuous"),
    ({"name": "zero"}, "single"),
]
RULE_BASES = IN_FLL + BEYOND_FLL


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[f"{case[0]['name']}-{case[1]}" for case in cases])


@pytest.fixture(scope="module")
def bundles(make):
    made = {}
    return lambda case: made.get(repr(case)) or made.setdefault(repr(case), make(*case))


def far_states():
    signs = np.random.default_rng(0).choice([-1, 0, 1], (40, 4))
    return np.concatenate([signs * size for size in (1e3, 1e12, 3e38)]).astype(np.float32)


def c_act(made):
    return compiled({name: (made.folder / name).read_text() for name in ("policy.c", "policy.h")}, made.task)


def assert_allowed(actions, space):
    if space.kind == "discrete":
        assert set(actions.ravel().tolist()) <= set(range(space.start, space.start + space.count))
    else:
        assert ((actions >= np.float32(space.low)) & (actions <= np.float32(space.high))).all()


def test_every_policy_has_a_case():
    assert {section["name"] for section, _ in RULE_BASES + WITHOUT_RULES} == set(POLICIES)


def test_the_written_out_form_shares_the_policies_constants():
    assert (rule_system.MIN_MEMBERSHIP, rule_system.TIE_BREAK) == (sets.MIN_MEMBERSHIP, denfis.TIE_BREAK)


@each(RULE_BASES + WITHOUT_RULES)
def test_onnx_gives_the_controllers_actions_to_the_bit(bundles, case):
    made = bundles(case)
    policy, expected = load_policy(made.folder), made.expected(made.states)
    np.testing.assert_array_equal(policy.act(made.states), expected, strict=True)
    np.testing.assert_array_equal([policy.act(obs) for obs in made.states], expected, strict=True)
    assert_allowed(policy.act(far_states()), made.task.actions)

    model = onnx.load(made.folder / "policy.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [each.name for each in (*model.graph.input, *model.graph.output)] == ["obs", "action"]
    assert b".py" not in model.SerializeToString()


@needs_compiler
@each(RULE_BASES)
def test_c_is_clean_and_gives_the_controllers_actions(bundles, case, monkeypatch):
    made = bundles(case)
    monkeypatch.setenv("CC", " ".join(["cc", *STRICT]))
    act, expected = c_act(made), made.expected(made.states)
    np.testing.assert_allclose(act(made.states).reshape(expected.shape), expected, rtol=1e-6, atol=1e-9)
    assert_allowed(act(far_states()), made.task.actions)


@each(RULE_BASES)
def test_shares_are_the_policys_own_and_sum_to_the_outputs(bundles, case):
    made = bundles(case)
    rules = Inference(made.system)
    parts = rules.shares(made.states)
    outputs = np.hstack([part.shares.sum(axis=1) for part in parts])
    np.testing.assert_allclose(outputs, rules.outputs(made.states), atol=1e-10)
    np.testing.assert_array_equal(rules.actions(made.states), made.expected(made.states))
    if not made.system.nearest:
        firing = made.controller.policy.firing(torch.from_numpy(made.states).double())
        np.testing.assert_allclose(np.hstack([part.firing for part in parts]) / len(parts), firing, atol=1e-9)


@each(RULE_BASES)
def test_a_mask_acts_as_removing_those_rules(bundles, case):
    made = bundles(case)
    numbers = [rule.number for group in made.system.groups for rule in group.rules[::-9]]
    kept = np.tile(np.isin(made.system.numbers, numbers), (len(made.states), 1))
    smaller = Inference(made.system.keeping(numbers)).outputs(made.states)
    np.testing.assert_allclose(Inference(made.system).outputs(made.states, kept), smaller, atol=1e-10)


def fuzzylite_outputs(made, states):
    fuzzylite = pytest.importorskip("fuzzylite", reason="pip install --no-deps pyfuzzylite")
    engine = fuzzylite.FllImporter().from_file(made.folder / "policy.fll")
    assert engine.is_ready()
    for variable, values in zip(engine.input_variables, states.T, strict=True):
        variable.value = values.astype(float)
    engine.process()
    return np.column_stack([variable.value for variable in engine.output_variables])


@each(IN_FLL)
def test_pyfuzzylite_gives_the_same_outputs(bundles, case):
    made = bundles(case)
    expected = Inference(made.system).outputs(made.states)
    if made.system.readout == "values":
        expected = made.expected(made.states)
    np.testing.assert_allclose(fuzzylite_outputs(made, made.states), expected, rtol=1e-6, atol=1e-6)


@each(BEYOND_FLL)
def test_what_fll_cannot_express_is_left_out_with_the_reason(bundles, case):
    made = bundles(case)
    assert not (made.folder / "policy.fll").exists()
    assert made.bundle.remarks["policy.fll"].startswith("not written: FLL")
    on_features = "not on the physical inputs" in (made.folder / "rules.md").read_text()
    assert on_features == (case[0]["name"] == "anfis")


@pytest.mark.parametrize("name", ["fql", "dfql", "denfis"])
def test_a_learner_that_has_learned_nothing_takes_the_gentlest_level(make, name):
    made = make({"name": name} | ({} if name == "denfis" else {"discrete": True}), "continuous", shape=id)
    np.testing.assert_array_equal(load_policy(made.folder).act(made.states), made.expected(made.states))
    np.testing.assert_allclose(made.expected(made.states)[0], [0, 0.4])


@needs_compiler
def test_equally_near_rules_are_ranked_alike_everywhere(make):
    def twins(policy):  # the same state at the lowest and the highest action, equally far from the middle one
        policy.centres[0, :, :2] = torch.tensor([[0.3] * 4 + [1], [0.3] * 4 + [0]]).T
        policy.consequents[0, :, :2] = torch.tensor([[0, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 0]]).T

    made = make({"name": "denfis", "nearest": 1}, "discrete", shape=twins)
    for act in (made.expected, load_policy(made.folder).act, c_act(made)):
        assert (act(made.states) == 0).all()  # rule 1 gives it a cost of 0.5, and rule 2 would give 2


@needs_compiler
@pytest.mark.parametrize("output", ["scores", "command"])
def test_removed_rules_and_conditions_leave_the_text_and_every_export_still_agrees(make, output):
    def simplified(policy):
        policy.consequents[:] = torch.randn_like(policy.consequents)
        policy.centres[:2], policy.log_widths[:2] = 0, sets.ANY_LOG_WIDTH
        policy.centres[0, 0], policy.log_widths[0, 0], policy.centres[1, 2], policy.log_widths[1, 2] = (
            -1,
            0,
            1,
            0,
        )
        policy.centres[2], policy.log_widths[2] = OUT_OF_REACH, np.log(sets.MIN_WIDTH)

    made = make({"name": "tsk", "rules": 3, "output": output}, "discrete", shape=simplified)
    conditions = [rule.conditions for rule in rule_texts(made.system, centres=False)]
    assert conditions == [["angle is very low"], ["pressure is very high"]]
    assert made.system.readout == {"scores": "scores", "command": "nearest_value"}[output]
    states = np.concatenate([made.states, far_states()[:40]])
    for act in (load_policy(made.folder).act, c_act(made)):
        np.testing.assert_array_equal(act(states).ravel(), made.expected(states))


def test_rules_read_in_the_inputs_own_names_and_units(make):
    def by_hand(policy):
        policy.centres[:] = torch.tensor([[-1.0], [1.0]])
        policy.log_widths[:] = 0
        policy.consequents[:] = torch.tensor([[[0.2, 0.4]], [[-1.0, 0.0]]])

    page = (
        make(
            {"name": "tsk", "rules": 2},
            "single",
            [Input(name="tank_pressure", unit="kPa", range=(90, 110))],
            by_hand,
        ).folder
        / "rules.md"
    ).read_text()
    # 0.5 + 2.5 (0.2 + 0.4 (p - 100) / 10) = -9 + 0.1 p
    assert (
        "**IF** tank_pressure is low (near 90 kPa) **THEN**\n  - action = -9 + 0.1 · tank_pressure\n" in page
    )
    assert "**IF** tank_pressure is high (near 110 kPa) **THEN**\n  - action = -2\n" in page
    assert "| tank_pressure (kPa) | low | 90 | 10 | 90 to 110 |" in page


def test_sets_that_hold_for_any_value_are_unlisted_in_words_and_distinct_in_fll(make):
    def by_hand(policy):
        policy.centres[:] = torch.tensor([[-1.0], [0.0], [1.0]])
        policy.log_widths[:] = torch.tensor([[sets.ANY_LOG_WIDTH], [sets.ANY_LOG_WIDTH], [0.0]])

    made = make({"name": "tsk", "rules": 3}, "single", [Input(name="gap", range=(0, 2))], by_hand)
    page = (made.folder / "rules.md").read_text()
    assert page.endswith("|---|\n| gap | very high | 2 | 1 | 0 to 2 |\n")
    terms = re.findall(r"term: (\w+) Gaussian", (made.folder / "policy.fll").read_text())
    assert len(set(terms)) == len(terms) == 3
    np.testing.assert_allclose(fuzzylite_outputs(made, made.states), made.expected(made.states), atol=1e-6)


def test_a_table_of_commands_reads_as_commands(bundles):
    page = (bundles(({"name": "fuzzy_pd"}, "discrete")).folder / "rules.md").read_text()
    assert (
        "angle is high (near 0.65 rad) **AND** speed is medium (near 0 m/s) **THEN**\n  - action = 5 N"
        in page
    )


@given(st.lists(st.floats(-3, 3), min_size=2, max_size=40))
def test_labels_are_distinct_and_ordered(centres):
    order = ["lowest", "very low", "low", "medium", "high", "very high", "highest"]
    names = labels(np.sort(centres), (-1, 1))
    ranks = [(order.index(name.rstrip("0123456789 ")), int("0" + re.sub(r"\D", "", name))) for name in names]
    assert ranks == sorted(set(ranks))


def test_labels_say_where_a_set_lies():
    assert labels(np.array([-0.9, -0.05, 0.02]), (-1, 1)) == ["very low", "medium 1", "medium 2"]


@needs_compiler
def test_names_stay_text_in_every_format(make):
    names = ["*/ int x; /* ??/", "a\nb\\", "<b>θ</b> | *x* \u202e", "if # max"]
    inputs = [Input(name=name, unit="*/ %s", range=(-1, 1)) for name in names]
    made = make({"name": "tsk", "rules": 2}, "discrete", inputs)
    subprocess.run(["cc", *STRICT, "-fsyntax-only", made.folder / "policy.c"], check=True)
    page = (made.folder / "rules.md").read_text()
    assert "<b>" not in page
    assert r"\| \*x\*" in page
    expected = Inference(made.system).outputs(made.states)
    np.testing.assert_allclose(fuzzylite_outputs(made, made.states), expected, atol=1e-9)


@needs_compiler
def test_c_refuses_bad_input_and_needs_only_libm(bundles, tmp_path):
    source = bundles(IN_FLL[0]).folder / "policy.c"
    subprocess.run(
        ["cc", *STRICT, "-c", "-fno-stack-protector", source, "-o", tmp_path / "policy.o"], check=True
    )
    undefined = subprocess.run(["nm", "-u", tmp_path / "policy.o"], capture_output=True, text=True).stdout
    assert set(undefined.split()) <= {"U", "exp", "fmax", "memset", "_GLOBAL_OFFSET_TABLE_"}
    assert b"fast-math" in subprocess.run(["cc", "-ffast-math", "-E", source], capture_output=True).stderr

    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "policy.so", "-lm"], check=True)
    library, floats, size = ctypes.CDLL(tmp_path / "policy.so"), ctypes.c_float * 4, ctypes.c_size_t
    action = floats(7)
    assert library.policy_act(floats(0, np.nan, 0, 0), action) == 2
    assert library.policy_act(floats(0, 0, 0, -np.inf), action) == 2
    assert library.policy_act(None, action) == library.policy_act(floats(), None) == 1
    assert library.policy_act_sized(floats(), size(3), action, size(1)) == 3
    assert action[0] == 7
    assert library.policy_act_sized(floats(), size(4), action, size(1)) == 0
    assert action[0] in (0, 1, 2)


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        ([0, 0, 0], r"4 numbers \(angle, speed, pressure, level\), but its shape is \[3\]"),
        (np.zeros(1, np.float32), "shape is"),
        (np.zeros((4, 1), np.float32), "shape is"),
        (np.zeros((1, 1, 4)), "shape is"),
        (0.5, "shape is"),
        (np.array([0, np.nan, 0, 0], np.float32), "speed is nan"),
        (np.array([np.inf, -np.inf, 0, 0], np.float32), "angle is inf"),
        ([[0, 0, 0, 0], [0, 0, 0, np.inf]], "level is inf in row 1"),
        (["1", "2", "3", "4"], "real numbers"),
        ([1j, 0, 0, 0], "real numbers"),
        ((np.zeros(4), {}), "real numbers"),  # what `env.reset` returns
        (None, "real numbers"),
    ],
)
def test_act_refuses_a_bad_observation(bundles, obs, message):
    with pytest.raises(InputError, match=message):
        load_policy(bundles(IN_FLL[0]).folder).act(obs)


def test_act_takes_lists_doubles_and_views_and_may_be_shared(bundles):
    made = bundles(IN_FLL[3])
    act, expected = load_policy(made.folder).act, made.expected(made.states)
    np.testing.assert_array_equal(act(made.states[0].tolist()), expected[0])
    np.testing.assert_array_equal(act(np.asfortranarray(made.states)[0]), expected[0])
    np.testing.assert_array_equal(act(np.asfortranarray(made.states)), expected)
    assert act(np.zeros((0, 4))).shape == (0, 2)
    assert_allowed(act([1e300, -1e300, 0, 0]), made.task.actions)
    with ThreadPoolExecutor(4) as threads:
        for actions in threads.map(lambda _: [act(obs) for obs in made.states], range(16)):
            np.testing.assert_array_equal(actions, expected)


@pytest.mark.parametrize("case", [IN_FLL[0], IN_FLL[3]])
def test_a_graph_that_disagrees_is_refused(bundles, case):
    made = bundles(case)
    wrong = made.manifest.model_copy(update={"rules": made.system.keeping([1, 2])})
    with pytest.raises(ExportError, match=r"policy\.onnx disagrees with the checkpoint on \d+ of 192 states"):
        bundle.assemble(wrong, made.recording)


@needs_compiler
def test_c_that_disagrees_is_refused_and_without_a_compiler_is_marked(bundles, monkeypatch):
    made, c_files = bundles(IN_FLL[0]), bundle.c_files
    monkeypatch.setattr(bundle, "c_files", lambda manifest, system: c_files(manifest, system.keeping([1])))
    with pytest.raises(ExportError, match=r"policy\.c disagrees"):
        bundle.assemble(made.manifest, made.recording)
    monkeypatch.setenv("CC", "none")
    assert bundle.assemble(made.manifest, made.recording).remarks["policy.c"] == "not run: no C compiler"


def test_only_near_ties_are_excused():
    assert near_ties(np.array([[[0, 1, 1.00001]], [[0, 1, 1.001]], [[2, 2, 2]], [[0, 0, 1]]])) == [0, 2]
