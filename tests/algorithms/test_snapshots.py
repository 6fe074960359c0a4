"""A cohort that goes on from snapshots ends as one that was never interrupted, or else starts over."""

from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from fuzzy_rllib.algorithms import snapshots
from fuzzy_rllib.algorithms.fuzzy_q import algorithm as fuzzy_q
from fuzzy_rllib.algorithms.ppo.algorithm import PPORunner
from fuzzy_rllib.algorithms.snapshot_format import encode
from fuzzy_rllib.algorithms.snapshots import Resuming
from fuzzy_rllib.cohort.streams import derived_seeds
from fuzzy_rllib.envs.array_plant import ArrayPlant
from fuzzy_rllib.records import CurvePoint, Resumption, Snapshot
from fuzzy_rllib.running.trial import CohortJob, run_cohort

PPO = {"name": "ppo", "env_steps": 180, "rollout_steps": 30, "num_envs": 3, "minibatch_size": 15, "lr": 0.1}
PPO |= {"epochs": 1, "critic_hidden": [4]}
DQN = {"name": "dqn", "env_steps": 60, "learning_starts": 12, "target_interval": 7, "batch_size": 5}
DQN |= {"num_envs": 2, "replay_size": 25}
STEADY_DQN = DQN | {"epsilon_fraction": 0, "epsilon_end": 0.3, "replay_size": 100}
DISTILL = DQN | {"name": "distill", "teacher": "teacher", "labelled_states": 16, "offline_epochs": 2}
FUZZY_Q = {"name": "fuzzy_q", "env_steps": 1000}
EVOLUTION = {"name": "evolution", "env_steps": 4000}
TSK = {"name": "tsk", "rules": 2}


def short(env, **kwargs):
    return {"id": env, "kwargs": {"max_episode_steps": 13} | kwargs}


class Drift(ArrayPlant):
    """Seed 1's third training episode goes NaN if `faulty`."""

    horizon = 13
    observation_space = gym.spaces.Box(-3, 3, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, faulty=False, label=0):
        rng = np.random.default_rng(derived_seeds(1, "training", 1)[0])
        self.fatal, self.label = rng.uniform(-1, 1, 3)[-1] if faulty else None, label

    def draw(self, rng):
        x = rng.uniform(-1, 1)
        return {"x": x, "push": np.nan if x == self.fatal else 0.1, "label": self.label}

    def observe(self, state):
        return state["x"][:, None]

    def advance(self, state, actions):
        x = state["x"] + state["push"] * (2 * actions - 1)
        return {"x": x}, -np.abs(x), False


class WearingCartPole(CartPoleEnv):
    def step(self, action):
        self.force_mag *= 0.99
        return super().step(action)


gym.register("Drift-v0", Drift)
gym.register("WearingCartPole-v0", WearingCartPole, max_episode_steps=13)


@dataclass
class Attempt:
    results: dict
    """By seed, all that is stored of a run but its time."""
    snapshots: dict
    """By seed and step."""
    resumptions: list

    def at(self, steps):
        return {seed: by_step[steps].data for seed, by_step in self.snapshots.items()}

    def of(self, *seeds):
        return {seed: self.results[seed] for seed in seeds}


def attempt(env, algorithm, policy=TSK, seeds=(0, 1), stored=None, interval=0, teachers=None, **evaluation):
    """By default with a snapshot before every iteration."""
    evaluation = {"episodes": 2, "validation_episodes": 2, "validations": 3} | evaluation
    settings = {"env": env, "algorithm": algorithm, "policy": policy, "evaluation": evaluation}
    stored = {seed: data for seed, data in (stored or {}).items() if seed in seeds}
    resuming = Resuming({seed: f"key {seed}" for seed in seeds}, interval, stored)
    items, results, taken = [], {}, {}
    for outcome in run_cohort(
        CohortJob(settings, list(seeds), teachers or {}, resuming=resuming), items.extend, debug=True
    ):
        curve = [item for item in items if isinstance(item, CurvePoint) and item.seed == outcome.seed]
        results[outcome.seed] = replace(outcome.training, seconds=0), outcome.evaluation, outcome.files, curve
    for item in items:
        if isinstance(item, Snapshot):
            taken.setdefault(item.seed, {})[item.env_steps] = item
    return Attempt(results, taken, [item for item in items if isinstance(item, Resumption)])


@pytest.fixture(scope="module")
def ppo():
    return attempt("Drift-v0", PPO, seeds=(0, 1, 2))


@pytest.mark.parametrize(
    ("env", "algorithm", "policy", "steps"),
    [
        (short("Pendulum-v1"), PPO, {"name": "mlp", "hidden": [5]}, 120),
        (short("CartPole-v1"), DQN, TSK, 34),  # the replay has wrapped, and the target network lags
        ("Drift-v0", DQN, TSK, 6),  # before the first update
        (short("Pendulum-v1"), FUZZY_Q, {"name": "dfql", "max_rules": 40, "error_threshold": 20}, 500),
        ("Drift-v0", FUZZY_Q, {"name": "denfis"}, 500),
        ("Drift-v0", EVOLUTION, TSK, 2000),
    ],
    ids=str,
)
def test_resumed_in_another_cohort_equals_uninterrupted(env, algorithm, policy, steps):
    whole = attempt(env, algorithm, policy, seeds=(0, 1, 2))
    resumed = attempt(env, algorithm, policy, seeds=(2, 0), stored=whole.at(steps), interval=1e9)
    assert resumed.resumptions == [Resumption([0, 2], steps)]
    assert resumed.results == whole.of(2, 0)


def test_a_student_resumes_its_fine_tuning():
    teachers = {seed: result[0].checkpoint for seed, result in attempt("Drift-v0", DQN).results.items()}
    whole = attempt("Drift-v0", DISTILL, teachers=teachers)
    resumed = attempt("Drift-v0", DISTILL, teachers=teachers, stored=whole.at(30))
    assert (resumed.resumptions, resumed.results) == ([Resumption([0, 1], 30)], whole.results)


def test_a_student_of_rounds_goes_on_from_its_imitation_into_fine_tuning(ppo):
    teachers = {seed: result[0].checkpoint for seed, result in ppo.results.items()}
    rounds = {"name": "distill", "teacher": "teacher", "rounds": 2, "labelled_states": 16, "round_updates": 5}
    rounds |= {"tolerance": 0.1, "population": 4, "episodes": 2}
    imitated = attempt("Drift-v0", rounds | {"env_steps": 0}, teachers=teachers)
    whole = attempt("Drift-v0", rounds | {"env_steps": 2000}, teachers=teachers)
    for stored, steps in ((imitated.at(0), 0), (whole.at(1000), 1000)):
        resumed = attempt("Drift-v0", rounds | {"env_steps": 2000}, TSK, [1], stored, teachers=teachers)
        assert resumed.resumptions == [Resumption([1], steps, continued=not steps)]
        assert resumed.results == whole.of(1)


def test_seeds_go_on_from_different_steps_or_from_none_and_can_be_interrupted_again(ppo):
    stored = {0: ppo.at(30)[0], 2: ppo.at(90)[2]}
    second = attempt("Drift-v0", PPO, seeds=(0, 1, 2), stored=stored)
    assert (second.resumptions, second.results) == ([Resumption([0], 30), Resumption([2], 90)], ppo.results)
    third = attempt("Drift-v0", PPO, seeds=(0, 1, 2), stored=second.at(150))
    assert (third.resumptions, third.results) == ([Resumption([0, 1, 2], 150)], ppo.results)


def test_a_diverged_seed_keeps_its_last_snapshot_and_diverges_again():
    env = {"id": "Drift-v0", "kwargs": {"faulty": True}}
    whole = attempt(env, PPO)
    assert [result[0].status for result in whole.results.values()] == ["finished", "diverged"]
    latest = {seed: by_step[max(by_step)].data for seed, by_step in whole.snapshots.items()}
    resumed = attempt(env, PPO, stored=latest)
    assert (resumed.resumptions, resumed.results) == (
        [Resumption([0], 180), Resumption([1], 60)],
        whole.results,
    )


def test_an_unsound_snapshot_is_named_and_its_seed_starts_over(ppo):
    sound = ppo.at(90)
    resumed = attempt("Drift-v0", PPO, seeds=(0, 1, 2), stored={0: sound[0][:-9], 1: sound[0], 2: sound[2]})
    assert resumed.resumptions == [
        Resumption([0], refusal="is damaged"),
        Resumption([1], refusal="belongs to another run"),
        Resumption([2], 90),
    ]
    assert resumed.results == ppo.results


def test_a_snapshot_of_other_software_or_another_layout_is_not_used(ppo, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(snapshots, "_software", lambda: "torch 99")
        refused = []
        assert snapshots.by_moment(Resuming({0: "key 0"}, 0, {0: ppo.at(90)[0]}), refused.extend) == []
        assert refused[0].refusal.startswith("was taken with fuzzy-rllib")
    assert snapshots.by_moment(Resuming({0: "key 0"}, 0, {0: encode([1])}), refused.extend) == []
    assert refused[1].refusal == "has another layout"
    monkeypatch.setattr(PPORunner, "saved", ())
    resumed = attempt("Drift-v0", PPO, stored=ppo.at(90))
    assert resumed.resumptions == [Resumption([0, 1], refusal="has another layout")]
    assert resumed.results == ppo.of(0, 1)


@pytest.mark.parametrize("env", ["WearingCartPole-v0", {"id": "Drift-v0", "kwargs": {"label": "text"}}])
def test_an_environment_whose_state_cannot_be_saved_trains_without_snapshots(env):
    trained = attempt(env, PPO | {"env_steps": 60}, seeds=[0])
    assert (trained.snapshots, trained.results[0][0].status) == ({}, "finished")


def test_a_short_cohort_takes_no_snapshot_and_ends_the_same(ppo):
    trained = attempt("Drift-v0", PPO, interval=1e9)
    assert (trained.snapshots, trained.results) == ({}, ppo.of(0, 1))


def test_only_a_run_that_can_be_continued_takes_a_final_snapshot(ppo):
    finals = {steps: snapshot.final for steps, snapshot in ppo.snapshots[0].items()}
    assert finals == dict.fromkeys([30, 60, 90, 120, 150], False) | {180: True}
    assert not any(each.final for each in attempt("Drift-v0", DQN, seeds=[0]).snapshots[0].values())


@pytest.mark.parametrize(
    ("algorithm", "policy", "lengths"),
    [
        (PPO, TSK, [(180, 3), (360, 3), (720, 3)]),  # each end falls between two later pauses
        (STEADY_DQN, TSK, [(60, 6), (120, 3)]),  # the replay grows, and then wraps
        (FUZZY_Q, {"name": "fql"}, [(1000, 2), (2000, 2)]),
        (EVOLUTION, TSK, [(2000, 2), (4000, 2)]),
    ],
    ids=str,
)
def test_continuing_a_shorter_run_equals_starting_over(algorithm, policy, lengths, monkeypatch):
    monkeypatch.setattr(fuzzy_q, "MAX_STATES", 50)  # so that the longer run keeps its states further apart
    stored = reached = None
    for steps, validations in lengths:
        run = {"algorithm": algorithm | {"env_steps": steps}, "policy": policy, "validations": validations}
        continued = attempt("Drift-v0", stored=stored, **run)
        if reached:
            assert continued.resumptions == [Resumption([0, 1], reached, continued=True)]
            assert continued.results == attempt("Drift-v0", interval=1e9, **run).results
        stored, reached = continued.at(steps), steps


@pytest.mark.parametrize(
    ("steps", "refusal"), [(270, "was validated at other steps"), (120, "lies past the end of this run")]
)
def test_a_run_that_continuing_would_change_starts_over(ppo, steps, refusal):
    trained = attempt("Drift-v0", PPO | {"env_steps": steps}, seeds=[0], stored=ppo.at(180), interval=1e9)
    assert trained.resumptions == [Resumption([0], refusal=refusal)]
    assert [point.env_steps for point in trained.results[0][-1]][-1] == steps


def test_rllibs_save_and_restore_go_on_exactly(build, tmp_path):
    first, second = (build("Drift-v0", DQN, TSK, seeds) for seeds in ([0, 1], [1]))
    for _ in range(20):
        first.iterate()
    first.save(str(tmp_path))
    second.restore(str(tmp_path))
    first.train()
    second.train()
    assert second.updates == 48
    assert second.get_state()["1"] == first.get_state()["1"]
