"""Tiny tasks whose values and best actions are known, so that a failure points at one mechanism."""

import pytest
import torch

from fuzzy_rllib.policies.controller import Controller

STATES = torch.tensor([[-1.0], [1.0]])
TABLE = {"name": "tsk_grid", "memberships": 2, "sets": "triangular"}
PPO = {
    "name": "ppo",
    "env_steps": 6400,
    "rollout_steps": 128,
    "num_envs": 32,
    "epochs": 2,
    "gamma": 0.5,
    "lr": 0.03,
}
DQN = {
    "name": "dqn",
    "env_steps": 900,
    "learning_starts": 100,
    "target_interval": 20,
    "gamma": 0.5,
    "lr": 0.02,
}

# At 1 a step, V = (1 + 0.5, 1) if the second step terminates, and 1 / (1 - 0.5) if it is cut short.
VALUES = [("terminated", [1.5, 1.0]), ("truncated", [2.0, 2.0])]


def trained(build, algorithm, **keywords):
    algorithm = build({"id": "Probe-v0", "kwargs": keywords}, algorithm, TABLE)
    algorithm.train()
    return algorithm.learner.stack.member(0)


@pytest.mark.parametrize(("ending", "values"), VALUES)
def test_ppo_learns_the_known_values(build, ending, values):
    assert trained(build, PPO, ending=ending).values(STATES).tolist() == pytest.approx(values, abs=0.05)


@pytest.mark.parametrize(("ending", "values"), VALUES)
def test_dqn_learns_the_known_values(build, ending, values):
    for action_values in trained(build, DQN, ending=ending).policy(STATES).T.tolist():
        assert action_values == pytest.approx(values, abs=0.05)


@pytest.mark.parametrize(
    ("algorithm", "continuous", "actions"),
    [(PPO, False, [5, 6]), (DQN, False, [5, 6]), (PPO, True, [11, 13])],
)
def test_the_rewarded_action_is_learned_in_each_state(build, algorithm, continuous, actions):
    member = trained(build, algorithm, rewarded="by_state", continuous=continuous)
    chosen = Controller(member.policy, member.task)(STATES)
    assert chosen.flatten().tolist() == pytest.approx(actions, abs=0.15)


@pytest.mark.parametrize(
    ("algorithm", "env_steps", "updates"),
    [
        (PPO | {"env_steps": 129}, 256, 8),
        (PPO | {"updates": 5, "minibatches_per_epoch": 1}, 384, 6),
        (PPO | {"env_steps": 128, "minibatch_size": 100}, 128, 4),
        (DQN | {"env_steps": 130}, 130, 30),
        (DQN | {"env_steps": 130, "num_envs": 4}, 132, 32),
        (DQN | {"env_steps": 130, "updates_per_step": 0.25}, 130, 7),
    ],
)
def test_a_run_takes_the_steps_and_updates_that_its_settings_promise(build, algorithm, env_steps, updates):
    algorithm = build("Probe-v0", algorithm, TABLE)
    result, settings = algorithm.train(), algorithm.cohort.algorithm
    assert result["num_env_steps_sampled_lifetime"] == settings.total_env_steps() == env_steps
    assert algorithm.updates == settings.total_updates() == updates
