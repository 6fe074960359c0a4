import csv
import json

import gymnasium
import numpy as np
import pytest
import torch

from fuzzy_rllib.cli.bundle_views import print_evaluated
from fuzzy_rllib.deploy.evaluating import evaluate
from fuzzy_rllib.deploy.inference import Inference
from fuzzy_rllib.deploy.loading import load_policy
from fuzzy_rllib.deploy.manifest import read_manifest
from fuzzy_rllib.deploy.plant import Plant
from fuzzy_rllib.deploy.pruning import prune
from fuzzy_rllib.deploy.refitting import refitted

PLANT = "fuzzy_rllib/MassSpringDamper-v0"


@pytest.mark.parametrize(
    ("section", "actions"), [({"name": "tsk", "rules": 6}, "discrete"), ({"name": "denfis"}, "continuous")]
)
def test_keeping_rules_is_the_policys_own_subset(make, section, actions):
    made = make(section, actions)
    places = list(range(len(made.system.numbers)))[::2]
    made.controller.policy = made.controller.policy.subset(places)
    smaller = made.system.keeping([place + 1 for place in places])
    np.testing.assert_array_equal(Inference(smaller).actions(made.states), made.expected(made.states))


def test_pruning_to_a_count_chooses_without_test_episodes(table, tmp_path, monkeypatch):
    played, play = [], Plant._play

    def watched(plant, act, players, reset_seeds, keep):
        played.append(set(reset_seeds))
        return play(plant, act, players, reset_seeds, keep)

    monkeypatch.setattr(Plant, "_play", watched)
    pruned = prune(table, tmp_path, rules=6, episodes=4)
    before, after = read_manifest(table), read_manifest(tmp_path)
    test_seeds = set(before.conditions["nominal"].test.reset_seeds)
    assert not any(test_seeds & seeds for seeds in played[:-4])  # the last four score the result

    assert after.rules == before.rules.keeping(pruned["kept"])
    assert (len(pruned["kept"]), after.provenance.pruned_from, after.provenance.refitted) == (6, 25, False)
    assert all(row["reproduced"] for row in evaluate(tmp_path))
    for name in ("policy.c", "policy.onnx", "policy.fll", "rules.md"):
        assert (tmp_path / name).stat().st_size < (table / name).stat().st_size


def test_pruning_within_a_loss_keeps_it_in_every_condition(table, tmp_path, command):
    status, out, _ = command("prune", table, "--out", tmp_path, "--max-loss", "2%", "--episodes", 2, "--json")
    assert status == 0
    assert json.loads(out)["rules"] < 15
    before, after = read_manifest(table), read_manifest(tmp_path)
    for name, condition in after.conditions.items():
        assert condition.validation.scores["mae"] <= 1.02 * before.conditions[name].validation.scores["mae"]
    assert "<- kept" in command("prune", tmp_path, "--out", tmp_path / "again", "--rules", 1, "--refit")[1]
    assert read_manifest(tmp_path / "again").provenance.pruned_from == 25


def test_refitting_recovers_what_fewer_rules_can_express(make):
    def twins(policy):  # rules 1 and 2 always fire alike, so one rule can stand for both
        policy.centres[:] = 0
        policy.consequents[:] = torch.randn_like(policy.consequents)

    made = make({"name": "tsk", "rules": 2}, "discrete", shape=twins)
    original, one = Inference(made.system), made.system.keeping([2])
    fitted = Inference(refitted(one, original, made.states))
    assert np.abs(Inference(one).outputs(made.states) - original.outputs(made.states)).max() > 1
    np.testing.assert_allclose(fitted.outputs(made.states), original.outputs(made.states), atol=0.01)


def test_a_changed_plant_scores_and_moves_as_gymnasium_runs_it(table, tmp_path):
    path = tmp_path / "steps.csv"
    (row,) = evaluate(table, condition="stress", changes={"m": 4}, episodes=5, trajectories=path)
    with path.open() as file:
        steps = [step for step in csv.DictReader(file) if step["episode"] == "4"]
    env, policy = gymnasium.make(PLANT, regime="stress", m=4), load_policy(table)
    obs, _ = env.reset(seed=int(steps[0]["reset_seed"]))
    for step in steps:
        assert [float(step[name]) for name in ("error", "error_rate", "error_integral")] == obs.tolist()
        assert int(step["action"]) == policy.act(obs) == (float(step["action value"]) + 20) / 4
        obs, reward, _, _, info = env.step(policy.act(obs))
        assert float(step["reward"]) == reward
    assert row["episodes"]["mae"][4] == info["metrics"]["mae"]
    assert row["reproduced"] is None


def test_a_parameter_is_varied_and_plotted(table, tmp_path, command):
    words = ["evaluate", table, "--condition", "nominal", "--vary", "k=2:8:3", "--plot", tmp_path / "k.png"]
    status, out, _ = command(*words, "--json")
    rows = json.loads(out)
    assert (status, [row["changes"] for row in rows]) == (0, [{"k": 2}, {"k": 5}, {"k": 8}])
    assert rows[1]["metrics"] == read_manifest(table).conditions["nominal"].test.scores  # 5 is nominal
    assert (
        rows[0]["metrics"]["mae"] < rows[1]["metrics"]["mae"] < rows[2]["metrics"]["mae"]
    )  # the offset grows
    assert (tmp_path / "k.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in command(*words)[2]


def test_values_in_any_order_draw_the_same_plot(table, tmp_path):
    for name, values in (("sorted.png", [2, 5, 8]), ("mixed.png", [8, 2, 5])):
        evaluate(table, condition="nominal", vary=("k", values), episodes=1, plot=tmp_path / name)
    assert (tmp_path / "sorted.png").read_bytes() == (tmp_path / "mixed.png").read_bytes()


def test_a_score_that_is_not_finite_is_explained(capsys):
    row = {"condition": "default", "changes": {"m": 0}, "reproduced": None}
    print_evaluated([row | {"metrics": {"return": None}, "episodes": {"return": [np.nan]}}], [])
    assert "was not finite" in capsys.readouterr().out


def test_a_name_that_the_file_system_refuses_is_bad_input(table, command):
    status, _, errors = command("prune", table, "--rules", 3, "--out", "x" * 300)
    assert (status, "File name too long" in errors) == (2, True)


def test_a_users_plant_is_found_in_the_current_folder(table, tmp_path, monkeypatch, command):
    (tmp_path / "heavy.py").write_text(
        "import gymnasium\n"
        "print('a plant that talks')\n"
        "plant = 'fuzzy_rllib.envs.mass_spring_damper:MassSpringDamper'\n"
        "gymnasium.register('Heavy-v0', plant, kwargs={'m': 4})\n"
    )
    monkeypatch.chdir(tmp_path)
    (row,) = json.loads(command("evaluate", table, "--env", "heavy:Heavy-v0", "--json")[1])
    assert "Heavy-v0" not in gymnasium.registry
    assert row["metrics"] == evaluate(table, env=PLANT, changes={"m": 4})[0]["metrics"]
    assert "recorded test scores, exactly" in command("evaluate", table)[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["prune"], "either --rules"),
        (["prune", "--rules", "3", "--max-loss", "1"], "either --rules"),
        (["prune", "--rules", "0"], "from 1 to 25"),
        (["prune", "--rules", "26"], "from 1 to 25"),
        (["prune", "--max-loss", "-1"], "0 or more"),
        (["prune", "--max-loss", "2,5"], "0 or more"),
        (["prune", "--rules", "3", "--episodes", "0"], "--episodes"),
        (["evaluate", "--set", "mass=2"], "mass"),
        (["evaluate", "--set", "m"], "such as m=2"),
        (["evaluate", "--vary", "m=1:2"], "FROM:TO:COUNT"),
        (["evaluate", "--vary", "m=[]"], "at least one"),
        (["evaluate", "--plot", "a.png"], "needs --vary"),
        (["evaluate", "--env", "CartPole-v1"], "has 3 inputs and 11 actions"),
        (["evaluate", "--env", "absent:Plant-v0"], "in the folder that holds it"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(table, tmp_path, monkeypatch, command, words, message):
    monkeypatch.chdir(tmp_path)
    status, _, errors = command(
        words[0], table, *words[1:], *(["--out", "out"] if words[0] == "prune" else [])
    )
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, [])
