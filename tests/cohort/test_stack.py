import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from fuzzy_rllib.cohort.adam import BlockAdam
from fuzzy_rllib.cohort.stack import Stack

SIDES = st.sampled_from([1, 2, 3, 11, 16, 33, 64])


def networks(count, inputs=3, hidden=5, outputs=2):
    torch.manual_seed(0)
    return [
        nn.Sequential(nn.Linear(inputs, hidden), nn.Softmax(-1), nn.Linear(hidden, outputs))
        for _ in range(count)
    ]


def squared(network, obs):
    loss = network(obs).square().sum()
    return loss, loss[None]


@pytest.mark.parametrize("max_norm", [1e9, 0.01])
def test_each_seed_gets_its_own_gradient_clipped_on_its_own(max_norm):
    members, obs = networks(3), torch.randn(3, 4, 3)
    stack = Stack(members, block_of=lambda name: name[0])
    losses = stack.gradient(squared, max_norm)(obs)
    torch.optim.SGD(stack.parameters(), lr=1.0).step()
    for position, member in enumerate(members):
        loss, _ = squared(member, obs[position])
        loss.backward()
        nn.utils.clip_grad_norm_(member.parameters(), max_norm)
        torch.optim.SGD(member.parameters(), lr=1.0).step()
        torch.testing.assert_close(losses[position, 0], loss)
        torch.testing.assert_close(stack.member(position).state_dict(), member.state_dict())


def test_a_mapped_function_follows_later_changes_of_the_weights():
    *members, newcomer = networks(3)
    stack, obs = Stack(members), torch.randn(2, 4, 3)
    forward = stack.map(lambda network, rows: network(rows))
    forward(obs)
    stack.load(1, newcomer)
    torch.testing.assert_close(forward(obs), torch.stack([members[0](obs[0]), newcomer(obs[1])]))


@settings(max_examples=15)
@given(rows=SIDES, inputs=SIDES, hidden=SIDES, outputs=SIDES, position=st.integers(0, 4))
def test_a_gradient_has_the_same_bits_alone_and_at_any_position(rows, inputs, hidden, outputs, position):
    members, obs = networks(5, inputs, hidden, outputs), torch.randn(5, rows, inputs)
    together, alone = Stack(members), Stack([members[position]])
    together.gradient(squared, 0.1)(obs)
    alone.gradient(squared, 0.1)(obs[position][None])
    assert torch.equal(together.blocks["all"].grad[position], alone.blocks["all"].grad[0])


def test_advancing_equals_torchs_own_adam_step_bit_for_bit():
    obs, ours, theirs = torch.randn(2, 4, 3), Stack(networks(2)), Stack(networks(2))
    for stack, method in ((ours, "advance"), (theirs, "step")):
        optimizer = BlockAdam([{"params": list(stack.parameters()), "lr": 0.1}])
        backward = stack.gradient(squared, 1.0)
        for _ in range(3):
            backward(obs)
            getattr(optimizer, method)()
    assert torch.equal(ours.blocks["all"], theirs.blocks["all"])
    assert not torch.equal(ours.blocks["all"], Stack(networks(2)).blocks["all"])
