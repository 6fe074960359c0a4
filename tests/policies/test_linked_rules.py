import numpy as np
import pytest
import torch

from fuzzy_rllib.envs.task import ContinuousActions, DiscreteActions, Input, Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.checkpoint import Checkpoint
from fuzzy_rllib.policies.denfis import DenfisSettings
from fuzzy_rllib.policies.fql import DFQLSettings, FQLSettings

UNIT = [Input(name=name, range=(0, 1)) for name in "abcd"]
LINKED = Task(
    inputs=UNIT, actions=ContinuousActions(low=[-1, -1], high=[1, 1]), metrics={}, links=[[0, 1], [2, 3]]
)
UNLINKED = LINKED.model_copy(update={"links": []})
DISCRETE = Task(inputs=UNIT, actions=DiscreteActions(count=3), metrics={})
FORMS = [
    FQLSettings(memberships=2),
    DFQLSettings(max_rules=12),
    DFQLSettings(max_rules=12, discrete=True),
    DenfisSettings(max_rules=12, threshold=0.3),
]


def one_input(actions):
    return Task(inputs=[Input(name="x", range=(-2, 2))], actions=actions, metrics={})


def double(rows):
    return torch.tensor(rows, dtype=torch.float64)


@pytest.fixture(params=FORMS, ids=["fql", "dfql", "discrete", "denfis"])
def settings(request):
    return request.param


@pytest.fixture(params=[LINKED, UNLINKED, DISCRETE], ids=["linked", "unlinked", "discrete"])
def task(request):
    return request.param


@pytest.fixture
def policy(settings, task):
    torch.manual_seed(0)
    policy = settings.build(task)
    policy.centres[..., :9].uniform_()
    policy.consequents[..., :9].normal_()
    return policy


@pytest.fixture
def obs():
    return torch.rand(50, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(1))


def test_fql_blends_or_picks_by_hand():
    task = one_input(ContinuousActions(low=[-1], high=[1]))
    blended, picking = (FQLSettings(memberships=2, discrete=form).build(task) for form in (False, True))
    for policy in blended, picking:  # levels 0, -1, 1; the left rule likes -1, the right one 1
        policy.consequents[0] = double([[1, 1], [0, 9], [3, 0]])
    obs = double([[-2], [0], [5]])  # neighbouring sets cross at 1/2, so each is 1/16 at the other's centre
    assert blended(obs).flatten().tolist() == pytest.approx([-15 / 17, 0, 15 / 17])
    assert picking.costs(picking.locate(obs))[0, 0].tolist() == pytest.approx([1, 9 / 17, 48 / 17])
    assert picking(obs).flatten().tolist() == [-1, 0, 1]


def test_denfis_by_hand():
    policy = DenfisSettings(threshold=0.1, nearest=2, max_rules=5).build(one_input(DiscreteActions(count=2)))
    policy.centres[0, :, :4] = double([[0.45, 0.6, 0.35, 0.9], [0, 0, 0, 1]])
    policy.consequents[0, :, :4] = double([[1, 2, 100, 4], [2, 0, 0, 1], [0, 0, 0, 3]])
    first = (0.75 * (1 + 2 * 0.5) + 0.5 * 2) / 1.25  # the third rule would fire, but is not among the nearest
    second = 4 + 0.5 + 3  # no rule fires, so the nearest decides
    assert policy(double([[0]]))[0].tolist() == pytest.approx([-first, -second])


def test_contributions_sum_to_the_output_and_firing_to_one(settings, task, policy, obs):
    rules = settings.rules_in(policy, task)
    assert policy.contributions(obs).shape == (50, rules, task.out_dim)
    torch.testing.assert_close(policy.contributions(obs).sum(1), policy(obs))
    torch.testing.assert_close(policy.firing(obs).sum(1), torch.ones(50, dtype=torch.float64))


def test_a_subset_equals_a_rule_base_that_never_had_the_other_rules(settings, task, policy, obs):
    per_link = int(policy.alive[0].sum())
    kept = [1, 3]
    smaller = policy.subset([link * per_link + slot for link in range(len(policy.alive)) for slot in kept])
    rebuilt = policy.subset([])
    for name in policy.learned_buffers:
        rebuilt.get_buffer(name)[..., :2] = policy.get_buffer(name)[..., kept]
    torch.testing.assert_close(smaller(obs), rebuilt(obs))
    assert settings.rules_in(smaller, task) == 2 * len(policy.alive)
    assert int(policy.alive[0].sum()) == per_link


def test_a_policy_that_knows_nothing_outputs_zero(settings, task, obs):
    assert not settings.build(task)(obs).any()


def test_inputs_beyond_the_ranges_act_as_the_ranges_ends(policy):
    torch.testing.assert_close(
        policy(torch.tensor([[3e38, -3e38, 9, -1]])), policy(torch.tensor([[1.0, 0, 1, 0]]))
    )


def test_a_link_reads_its_own_inputs_only(settings, obs):
    policy = settings.build(LINKED)
    policy.centres[..., :4].uniform_()
    policy.consequents.normal_()
    changed = torch.cat([obs[:, :2], obs[:, 2:].flip(0)], 1)
    assert torch.equal(policy(obs)[:, 0], policy(changed)[:, 0])


def test_a_checkpoint_restores_the_same_outputs(settings, task, policy, obs):
    restored = Checkpoint.from_bytes(Checkpoint(settings, task, policy).to_bytes()).policy
    assert torch.equal(restored(obs), policy(obs))


def test_tables_hold_the_live_rules_a_row_each(policy):
    table = policy.tables()[-1]
    assert np.array_equal(table.rules["centres"], policy.centres[-1][:, policy.alive[-1]].T)


def test_links_of_unequal_size_are_refused(settings):
    with pytest.raises(InputError, match="same number of inputs"):
        settings.check(LINKED.model_copy(update={"links": [[0], [1, 2, 3]]}))


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        (FQLSettings, {"memberships": 1}),
        (FQLSettings, {"levels": 1}),
        (DFQLSettings, {"set_distance": 0}),
        (DenfisSettings, {"threshold": 0}),
        (DenfisSettings, {"nearest": 9, "max_rules": 8}),
    ],
)
def test_settings_that_could_not_work_are_refused(kind, keys):
    with pytest.raises(ValueError, match=next(iter(keys))):
        kind(**keys)
