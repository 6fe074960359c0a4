"""What a worker stores for a user's own policy."""

import numpy as np
import pytest
import torch
from torch import nn

from fuzzy_rllib.deploy.artifacts import files_for
from fuzzy_rllib.deploy.recording import Recording
from fuzzy_rllib.deploy.runtime import open_session
from fuzzy_rllib.envs.task import ContinuousActions, Input, Task
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.user import UserPolicy, UserPolicySettings

TASK = Task(inputs=[Input(name="x", range=(-1, 1))], actions=ContinuousActions(low=[0], high=[4]), metrics={})


def files_of(function, states):
    module = nn.Module()
    module.forward = function
    return files_for(
        Checkpoint(UserPolicySettings(name="own:Net"), TASK, UserPolicy(module)), np.array(states)
    )


def test_an_overflow_far_away_still_gives_an_action_in_bounds():
    files = files_of(lambda x: (2 * x).exp() / x.exp() ** 2 / 2, [[0.5], [np.nan], [1000]])
    (actions,) = open_session(files["policy.onnx"]).run(None, {"obs": np.array([[0.5], [1000]], np.float32)})
    assert actions.ravel() == pytest.approx([3, 2])
    assert Recording.model_validate_json(files["states.json"]).visited().tolist() == [[0.5]]


def test_a_policy_without_an_onnx_form_keeps_its_run_and_the_reason():
    files = files_of(torch.special.bessel_j0, [[0.5]])
    assert set(files) == {"states.json"}
    assert "bessel_j0" in Recording.model_validate_json(files["states.json"]).export_error
