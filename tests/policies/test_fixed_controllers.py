import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzy_rllib.envs.describing import describe
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import ContinuousActions, DiscreteActions, Input, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.feedback import LQRSettings, PIDSettings
from fuzzy_rllib.policies.fuzzy_pd import FuzzyPDSettings

DAMPER = describe(EnvSettings(id="fuzzy_rllib/MassSpringDamper-v0"))


def task_of(names, actions):
    return Task(inputs=[Input(name=name) for name in names], actions=actions, metrics={})


VALVE = task_of(["rate", "error"], ContinuousActions(low=[-1], high=[5]))


def act(policy, task, obs):
    return Controller(policy.build(task), task)(torch.tensor([obs], dtype=torch.float32))[0]


def table_force(error, rate):
    indices = np.arange(-2, 3)
    i, j = (np.maximum(0, 1 - abs(2 * np.clip(x, -1, 1) - indices)) for x in (error / 1.3, rate / 4))
    return i @ (20 * np.clip((indices[:, None] + indices) / 2, -1, 1)) @ j


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(-2, 2), st.floats(-6, 6), st.floats(-5, 5))
def test_controllers_take_the_force_nearest_to_their_command(error, rate, integral):
    forces = np.array(DAMPER.actions.values)
    commands = [
        (PIDSettings(), 35 * error + 8 * rate + 2 * integral),
        (FuzzyPDSettings(), table_force(error, rate)),
    ]
    for policy, command in commands:
        distances = abs(forces - command)
        assert distances[act(policy, DAMPER, [error, rate, integral])] <= distances.min() + 1e-4


def test_lqr_gains_of_the_damper():
    assert LQRSettings().gains(DAMPER)[0] == pytest.approx([84.6747, 14.8153, 26.8029], abs=1e-4)


def test_lqr_of_an_integrator_is_the_golden_ratio():
    task = task_of(["x"], ContinuousActions(low=[-9], high=[9]))
    assert act(LQRSettings(a=[[0]], b=[[1]], dt=1), task, [1]) == pytest.approx(-(5**0.5 - 1) / 2)


@pytest.mark.parametrize(("obs", "action"), [([1, 0.5], 3.5), ([0, 9], 5), ([0, -9], -1)])
def test_pid_on_named_inputs_and_a_continuous_action(obs, action):
    assert act(PIDSettings(kp=3, kd=2, ki=0, inputs=["error", "rate"]), VALVE, obs) == pytest.approx(action)


@pytest.mark.parametrize(
    ("policy", "task", "message"),
    [
        (PIDSettings(), VALVE, "set ki to 0"),
        (PIDSettings(inputs=["eror", 1, 2]), DAMPER, "no input 'eror'.*error, error_rate"),
        (PIDSettings(), task_of("abc", DiscreteActions(count=3)), "action_values"),
        (PIDSettings(), task_of("abc", ContinuousActions(low=[0, 0], high=[1, 1])), "one action"),
        (FuzzyPDSettings(inputs=(0, "error")), DAMPER, "two different inputs"),
        (LQRSettings(), VALVE, "set policy.a"),
        (LQRSettings(q=[1, 2]), DAMPER, "policy.q should hold 3"),
        (LQRSettings(a=[[0, 1], [0]], b=[[0], [1]], dt=0.1), VALVE, "policy.a should hold 2 x 2"),
        (LQRSettings(a=[[1, 0], [0, 1]], b=[[0], [0]], dt=0.1), VALVE, "stabilise"),
    ],
)
def test_a_controller_that_does_not_fit_the_task_is_refused(policy, task, message):
    with pytest.raises(InputError, match=message):
        policy.check(task)
