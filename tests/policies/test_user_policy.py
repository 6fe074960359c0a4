import sys
import types
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from fuzzy_rllib.envs.task import DiscreteActions, Input, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.registry import policy_settings
from fuzzy_rllib.running.trial import CohortJob, run_cohort

TASK = Task(inputs=[Input(name="a"), Input(name="b")], actions=DiscreteActions(count=3), metrics={})


class Branching(nn.Linear):
    def forward(self, obs):
        return super().forward(obs) if obs.sum() > 0 else -super().forward(obs)


class Gated(nn.Module):
    """Has what built-in policies lack: a tied weight, a plain tensor, and kernels that round by position."""

    def __init__(self, obs_dim, out_dim, width):
        super().__init__()
        self.first, self.last = nn.Linear(obs_dim, width), nn.Linear(width, out_dim)
        self.again = self.first
        self.mixing = torch.eye(width)

    def forward(self, obs):
        return self.last(self.first(obs).sigmoid() @ self.mixing * nn.functional.softplus(self.again(obs)))


class Projected(nn.Linear):
    def __init__(self, obs_dim, out_dim, draw):
        super().__init__(obs_dim, out_dim)
        self.projection = torch.tensor(draw(size=(obs_dim, obs_dim))).float()

    def forward(self, obs):
        return super().forward(obs @ self.projection)


@pytest.fixture(autouse=True)
def mine(monkeypatch):
    module = types.ModuleType("mine")
    module.Gated, module.Branching = Gated, Branching
    module.Dropping = lambda inputs, outputs: nn.Sequential(nn.Linear(inputs, outputs), nn.Dropout())
    module.Batched = lambda inputs, outputs: nn.Sequential(
        nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs)
    )
    module.Unsaved = partial(Projected, draw=np.random.normal)
    module.Unseeded = partial(Projected, draw=np.random.default_rng(0).normal)
    module.Quitting = lambda inputs, outputs: sys.exit()
    module.Narrow = lambda inputs, outputs: nn.Linear(inputs, 1)
    module.Function = lambda inputs, outputs: torch.tanh
    monkeypatch.setitem(sys.modules, "mine", module)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("Branching", "vmap.*data-dependent control flow"),
        ("Dropping", "vmap.*random"),
        ("Batched", "rest of its batch"),
        ("Unsaved", "outside its state_dict.*register_buffer"),
        ("Unseeded", "starts differently from the same seed"),
        ("Quitting", "SystemExit"),
        ("Narrow", r"\[5, 3\], not \[5, 1\]"),
        ("Function", "torch.nn.Module"),
        ("Gated", "cannot be built.*width"),
        ("Absent", "cannot be built.*Absent"),
    ],
)
def test_a_policy_that_cannot_be_trained_as_a_cohort_is_refused_with_the_reason(name, reason):
    with pytest.raises(InputError, match=reason):
        policy_settings({"name": f"mine:{name}"}).check(TASK)


def test_a_users_policy_trains_the_same_alone_and_in_a_cohort(monkeypatch):
    monkeypatch.setattr("fuzzy_rllib.running.trial.files_for", lambda *arguments: {})  # exporting is slow
    settings = {
        "env": "CartPole-v1",
        "algorithm": {
            "name": "ppo",
            "env_steps": 150,
            "rollout_steps": 75,
            "num_envs": 3,
            "minibatch_size": 25,
        },
        "policy": {"name": "mine:Gated", "width": 7},
        "evaluation": {"episodes": 2, "validation_episodes": 2, "checkpoint": "last"},
    }
    alone, together = (
        run_cohort(CohortJob(settings, seeds), print, debug=True) for seeds in ([5], [1, 5, 2])
    )
    assert alone[0].training.weights_sha256 == together[1].training.weights_sha256
    assert len({outcome.training.weights_sha256 for outcome in together}) == 3
    assert alone[0].training.parameters == 4 * 7 + 7 + 7 * 2 + 2
