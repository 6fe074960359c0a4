"""One contract for every learned policy, and each one's equations by hand."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzy_rllib.envs.task import ContinuousActions, DiscreteActions, Input, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.registry import policy_settings
from fuzzy_rllib.policies.seeding import seeded

RULE_BASES = [
    {"name": name, "sets": sets} | extra
    for sets in ("gaussian", "triangular")
    for name, extra in [
        ("anfis", {"hidden": [8, 7]}),
        ("anfis", {"hidden": [8, 7], "reading": "features"}),
        ("tsk", {"order": 0}),
        ("tsk", {"order": 1}),
        ("tsk_grid", {"order": 0}),
        ("tsk_grid", {"order": 1, "learn_premises": True}),
    ]
]
POLICIES = [{"name": "mlp"}, *RULE_BASES]


def task_of(inputs=3, actions=None, span=(-2.0, 4.0)):
    return Task(
        inputs=[Input(name=f"x{index}", range=span) for index in range(inputs)],
        actions=actions or DiscreteActions(count=2),
        metrics={"return": "max"},
    )


def build(section, task=None):
    with seeded(0):
        return policy_settings(section).build(task or task_of())


def set_values(policy, **values):
    with torch.no_grad():
        for name, value in values.items():
            getattr(policy, name).copy_(torch.as_tensor(value))


def observations(count=5, inputs=3):
    return torch.randn(count, inputs, generator=torch.Generator().manual_seed(1))


def assert_finite_with_gradients(policy, obs):
    outputs = policy(obs)
    outputs.sum().backward()
    assert outputs.isfinite().all()
    assert all(each.grad.isfinite().all() for each in policy.parameters() if each.requires_grad)


@pytest.mark.parametrize("section", POLICIES, ids=str)
@settings(max_examples=15)
@given(
    obs=st.lists(st.floats(width=32, allow_nan=False), min_size=3, max_size=3),
    log_width=st.sampled_from([-200.0, -9.0, 0.0, 200.0]),
)
def test_outputs_and_gradients_stay_finite_on_huge_inputs_and_extreme_widths(section, obs, log_width):
    policy = build(section)
    if hasattr(policy, "log_widths"):
        set_values(policy, log_widths=log_width)
    assert_finite_with_gradients(policy, torch.tensor([obs, [3e38, -3e38, 0.0]]))


@pytest.mark.parametrize("section", POLICIES, ids=str)
def test_outputs_and_gradients_stay_finite_with_many_inputs(section):
    inputs = 9 if section["name"] == "tsk_grid" else 1000
    assert_finite_with_gradients(build(section, task_of(inputs)), 100 * observations(inputs=inputs))


@pytest.mark.parametrize("section", RULE_BASES, ids=str)
def test_firing_is_normalised_and_contributions_sum_to_the_output(section):
    policy, obs = build(section), observations()
    torch.testing.assert_close(policy.firing(obs).sum(1), torch.ones(5))
    torch.testing.assert_close(policy.contributions(obs).sum(1), policy(obs))


@pytest.mark.parametrize("section", POLICIES, ids=str)
def test_a_checkpoint_gives_back_the_same_policy(section):
    saved = Checkpoint(policy_settings(section), task_of(), build(section), {"states": observations()})
    loaded = Checkpoint.from_bytes(saved.to_bytes())
    assert torch.equal(loaded.policy(observations()), saved.policy(observations()))
    assert torch.equal(loaded.extras["states"], observations())
    assert (loaded.settings, loaded.task) == (saved.settings, saved.task)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-40], lambda data: data[:-2000] + bytes(8) + data[-1992:]]
)
def test_a_damaged_checkpoint_is_refused(damage):
    data = Checkpoint(policy_settings({"name": "mlp"}), task_of(), build({"name": "mlp"})).to_bytes()
    with pytest.raises(InputError, match="damaged"):
        Checkpoint.from_bytes(damage(data))


@pytest.mark.parametrize(
    ("sets", "memberships"),
    [("gaussian", (math.exp(-0.125), math.exp(-0.5 / 16))), ("triangular", (0.5, 0.75))],
)
def test_tsk_by_hand(sets, memberships):
    policy = build({"name": "tsk", "rules": 2, "sets": sets}, task_of(1, DiscreteActions(count=1)))
    set_values(
        policy,
        centres=[[0.0], [1.0]],
        log_widths=[[0.0], [math.log(2)]],
        consequents=[[[1.0, 2.0]], [[3.0, -4.0]]],
    )
    # 2.5 in (-2, 4) scales to 0.5, where the rules give 1 + 2 x = 2 and 3 - 4 x = 1.
    expected = (2 * memberships[0] + memberships[1]) / sum(memberships)
    assert policy(torch.tensor([[2.5]])).item() == pytest.approx(expected)


def test_a_triangular_grid_interpolates_its_consequents_and_holds_them_beyond_its_range():
    section = {"name": "tsk_grid", "memberships": 2, "sets": "triangular"}
    policy = build(section, task_of(2, DiscreteActions(count=1), span=(0.0, 1.0)))
    set_values(policy, consequents=torch.tensor([0.0, 1.0, 10.0, 11.0]).view(4, 1, 1))
    outputs = policy(torch.tensor([[0.25, 0.5], [50.0, -50.0]]))
    assert outputs.flatten().tolist() == pytest.approx([3.0, 10.0])


@pytest.mark.parametrize("section", [each for each in RULE_BASES if each["name"] == "tsk_grid"], ids=str)
def test_a_grid_equals_its_rules_written_out(section):
    grid = build(section)
    set_values(grid, centres=grid.centres + 0.1 * observations(3))
    torch.testing.assert_close(grid.as_tsk()(observations()), grid(observations()))


def test_anfis_has_the_published_number_of_parameters():
    assert policy_settings({"name": "anfis"}).parameters_in(build({"name": "anfis"}, task_of(4))) == 17_407


@pytest.mark.parametrize("reading", ["per_output", "features"])
def test_anfis_follows_its_equations(reading):
    policy = build({"name": "anfis", "hidden": [4], "rules": 3, "reading": reading}).double()
    obs = observations(1).double()
    h, widths = policy.features((obs - 1) / 3)[0], policy.log_widths.exp()
    if reading == "per_output":
        mu = torch.exp(-((h[:, None] - policy.centres) ** 2) / (2 * widths**2))
        expected = (mu * (policy.slopes * h[:, None] + policy.intercepts)).sum(1) / mu.sum(1)
    else:
        mu = torch.exp(-((h - policy.centres) ** 2) / (2 * widths**2)).prod(1)
        expected = mu @ (policy.consequents[..., 0] + policy.consequents[..., 1:] @ h) / mu.sum()
    torch.testing.assert_close(policy(obs)[0], expected)


def test_a_controller_gives_actions_as_the_environment_takes_them():
    outputs = torch.tensor([[0.5, -3.0], [-1.0, 0.0]])
    bounded = Controller(torch.nn.Identity(), task_of(2, ContinuousActions(low=[0, -2], high=[4, 2])))
    assert bounded(outputs).tolist() == [[3.0, -2.0], [0.0, 0.0]]
    assert bounded(outputs).dtype == torch.float32
    assert Controller(torch.nn.Identity(), task_of(2, DiscreteActions(count=2, start=-1)))(
        outputs
    ).tolist() == [-1, 0]
