import itertools
import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzy_rllib.deploy import shapley as shapley_module
from fuzzy_rllib.deploy.decisions import Probe
from fuzzy_rllib.deploy.evaluating import evaluate
from fuzzy_rllib.deploy.explaining import explain
from fuzzy_rllib.deploy.loading import load_policy
from fuzzy_rllib.deploy.shapley import shapley
from fuzzy_rllib.envs.task import Input


def tangled(x):
    return np.column_stack([x[:, 0] * x[:, 1] + np.tanh(x[:, 2] * x[:, 0] + x[:, 3]), x[:, 1] ** 2])


def by_every_order(function, obs, background):
    values = np.zeros((len(obs), 2))
    for order in itertools.permutations(range(len(obs))):
        mixed = background.copy()
        for index in order:
            before = function(mixed).mean(axis=0)
            mixed[:, index] = obs[index]
            values[index] += function(mixed).mean(axis=0) - before
    return values / math.factorial(len(obs))


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_shapley_values_follow_their_definition(seed):
    obs, *background = np.random.default_rng(seed).normal(size=(7, 5))
    found = shapley(tangled, obs[None], np.array(background))
    assert found.exact
    np.testing.assert_allclose(
        found.values[0], by_every_order(tangled, obs, np.array(background)), atol=1e-12
    )
    assert (found.values[0, 4] == 0).all()


def test_sampled_shapley_values_are_close_and_still_sum_to_the_output(monkeypatch):
    states = np.random.default_rng(0).normal(size=(33, 12))
    exact = shapley(tangled, states[:1], states[1:])
    monkeypatch.setattr(shapley_module, "EXACT_EVALUATIONS", 2**14)
    sampled = shapley(tangled, states[:1], states[1:])
    assert not sampled.exact
    np.testing.assert_allclose(sampled.values, exact.values, atol=0.02)
    np.testing.assert_allclose(sampled.values.sum(axis=1) + sampled.baseline, tangled(states[:1]), atol=1e-12)


def test_one_decision_by_hand(table):
    """The error is halfway between the sets that command 0 N and 10 N, at 0.325 m; the rate is 0."""
    explained = explain(table, [0.325, 0, 0])
    (decision,) = explained["decisions"]
    first, second = sorted(decision["rules"][:2], key=lambda rule: rule["number"])
    assert (first["number"], second["number"]) == (13, 18)
    assert [first["firing"], *first["shares"], *second["shares"]] == pytest.approx([0.5, 0, 5], abs=1e-5)
    assert decision["action"] == 6
    assert decision["margins"] == [
        {"chosen": "4 N", "runner_up": "8 N", "margin": pytest.approx(1, 1e-5), "outputs": [0]}
    ]
    assert decision["shapley"][2] == pytest.approx([0], abs=1e-9)  # no rule minds the integral


@pytest.mark.parametrize(
    ("section", "actions"),
    [
        ({"name": "denfis"}, "continuous"),
        ({"name": "anfis", "hidden": [4]}, "discrete"),
        ({"name": "pid"}, "single"),
    ],
)
def test_rules_and_inputs_both_sum_to_the_outputs(make, tmp_path, section, actions):
    made = make(section, actions)
    explained = explain(made.folder, made.states[0], out=tmp_path / "page.html")
    (decision,) = explained["decisions"]
    outputs = np.array(decision["outputs"])
    assert decision["action"] == made.expected(made.states[:1])[0].tolist()
    np.testing.assert_allclose(
        np.sum(decision["shapley"], axis=0) + explained["baseline"], outputs, atol=1e-9
    )
    if section["name"] == "pid":
        assert outputs == pytest.approx(made.states[0, :3].astype(float) @ [35, 8, 2])
        return
    np.testing.assert_allclose(
        np.sum([rule["shares"] for rule in decision["rules"]], axis=0), outputs, atol=1e-12
    )
    obs, policy = torch.from_numpy(made.states[:1]).double(), made.controller.policy
    scores = -policy.costs(policy.locate(obs))[0] if section["name"] == "denfis" else policy(obs)
    best, second = scores.topk(2).values.T
    assert [each["margin"] for each in decision["margins"]] == pytest.approx((best - second).tolist())


def test_a_network_takes_many_coalitions_in_blocks(make, monkeypatch):
    made = make({"name": "mlp", "hidden": [256, 256]}, "discrete")
    probe, sizes = Probe(load_policy(made.folder), made.states), []
    run = probe._session.run
    monkeypatch.setattr(
        probe._session, "run", lambda names, feed: sizes.append(len(feed["obs"])) or run(names, feed)
    )
    assert (probe.outputs(made.states).argmax(axis=1) - 1 == made.expected(made.states)).all()
    assert max(sizes) < sum(sizes) == len(made.states)


def test_an_input_may_be_named_like_a_column_of_the_steps(make, tmp_path):
    inputs = [Input(name=name, range=(0, 1)) for name in ("step", "action")]
    made = make({"name": "tsk", "rules": 2}, "single", inputs)
    explain(made.folder, [[0.125, 0.375], [0.625, 0.875]], out=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert '<td class="n">1</td><td class="n">0.625</td><td class="n">0.875</td>' in page


def test_an_episode_is_the_recorded_test_episode(table, tmp_path, command):
    page = tmp_path / "page.html"
    status, out, _ = command(
        "explain", table, "--episode", 2, "--condition", "stress", "--json", "--out", page
    )
    explained = json.loads(out)
    assert (status, len(explained["decisions"])) == (0, 200)
    assert explained["scores"]["mae"] == evaluate(table, condition="stress")[0]["episodes"]["mae"][2]
    assert page.read_text().count("<img") == 4


def test_the_policy_view_finds_dead_rules_and_what_each_is_worth(table, command):
    explained = explain(table, metric="mae")
    worths = {each["number"]: each for each in explained["worths"]}
    assert worths[1]["dead"]  # a large error that grows at 4 m/s never occurs
    assert worths[1]["loss"] == 0
    assert not worths[13]["dead"]
    assert worths[13]["loss"] < 0  # the rule that commands 0 N is what leaves this controller its offset
    assert explained["uncovered"]["share_of_range"] == 0
    (surface,) = explained["surfaces"]
    assert surface["inputs"] == [0, 1]
    assert (np.diff(surface["values"], axis=0) >= 0).all()
    assert (np.diff(surface["values"], axis=1) >= 0).all()
    assert (
        f"Dead rules: {sum(each['dead'] for each in worths.values())} of 25 (1, "
        in command("explain", table)[1]
    )


def test_a_gap_between_sets_is_found_also_without_the_plant(make, tmp_path):
    def apart(policy):
        policy.centres[:] = torch.tensor([[-1.0], [1.0]])
        policy.log_widths[:] = math.log(0.2)

    name = "<script>$x^$"
    made = make({"name": "tsk", "rules": 2}, "single", [Input(name=name, range=(-1, 1))], apart)
    explained = explain(made.folder, out=tmp_path / "page.html")
    edge = 1 - 0.2 * math.sqrt(2 * math.log(10))  # where the membership falls to 0.1
    low, high = pytest.approx(-edge, abs=0.01), pytest.approx(edge, abs=0.01)
    below, between, above = explained["uncovered"]["gaps"]  # its states reach beyond the sets
    assert between == {"input": name, "low": low, "high": high}
    assert [-below["high"], above["low"]] == pytest.approx([2 - edge] * 2, abs=0.01)
    assert explained["uncovered"]["share_of_range"] == pytest.approx(
        1 - 4 * (1 - edge) / np.ptp(made.states[:64]), abs=0.03
    )
    assert "No episode was played" in explained["notes"][-1]
    page = (tmp_path / "page.html").read_text()
    assert "<script>" not in page
    assert "stay at their medians" not in page  # its one input is shown


@pytest.mark.parametrize(
    "typed", ["-0.3,0.1,0", "[-0.3, 0.1, 0]", "[-0.3  0.1  0. ]", "\N{MINUS SIGN}3e-1; .1; 0"]
)
def test_an_observation_is_read_as_people_type_it(table, command, typed):
    status, out, _ = command("explain", table, "--obs", typed)
    assert status == 0
    assert "Action: 4 (-4 N)" in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--obs", "0,5,0,1,0"], "should hold 3 numbers"),
        (["--obs", "a,b,c"], "should be numbers"),
        (["--obs", "nan,0,0"], "error is nan"),
        (["--obs", "0,0,0", "--episode", "0"], "not both"),
        (["--episode", "3"], "from 0 to 2"),
        (["--condition", "windy"], "nominal, stress"),
        (["--metric", "speed"], "no metric 'speed'"),
        (["--axes", "error,speed"], "no input 'speed'"),
        (["--out", "sweep.yaml"], ".html"),
        (["--out", "x" * 300 + ".html"], "File name too long"),
    ],
)
def test_bad_input_exits_2(table, command, words, message):
    status, _, errors = command("explain", table, *words)
    assert (status, message in errors) == (2, True)
