"""The array learners against one learner written out rule by rule, on the same transitions."""

import itertools
import math

import numpy as np
import pytest
import torch

from fuzzy_rllib.algorithms.fuzzy_q.denfis_learning import DenfisLearning, start_offline
from fuzzy_rllib.algorithms.fuzzy_q.fql_learning import DFQLLearning, FQLLearning
from fuzzy_rllib.algorithms.fuzzy_q.settings import FuzzyQSettings
from fuzzy_rllib.envs.task import ContinuousActions, Input, Task
from fuzzy_rllib.policies.denfis import DenfisSettings
from fuzzy_rllib.policies.fql import DFQLSettings, FQLSettings

TASK = Task(
    inputs=[Input(name=name, range=(0, 1)) for name in "abcd"],
    actions=ContinuousActions(low=[-1, -1], high=[1, 1]),
    metrics={},
    links=[[0, 1], [2, 3]],
)
SETTINGS = FuzzyQSettings(gamma=0.8, lr=0.3, drift=0)
LEVELS, KD = np.array([0, -1, 1]), math.sqrt(math.log(2))


class PlainFQL:
    def __init__(self, grows, discrete):
        self.grows, self.discrete = grows, discrete
        self.centres = [] if grows else [(a / 4, b / 4) for a in range(5) for b in range(5)]
        self.q, self.xi = [np.zeros(3) for _ in self.centres], []

    def width(self, axis, value):
        if not self.grows:
            return 0.125 / KD
        sets = sorted({centre[axis] for centre in self.centres})
        at = sets.index(value)
        return (max(abs(other - value) for other in sets[max(at - 1, 0) : at + 2]) or 0.25) / KD

    def squared(self, x):
        return np.array(
            [sum(((x[i] - c[i]) / self.width(i, c[i])) ** 2 for i in (0, 1)) for c in self.centres]
        )

    def firing(self, x):
        strength = np.exp(-self.squared(x))
        return strength / strength.sum()

    def grow(self, x):
        centre, q = tuple(x), np.zeros(3)
        if self.centres:
            squared = self.squared(x)
            if squared.min() <= KD**2 and self.xi[squared.argmin()] <= 0.1:
                return
            near = [min((c[i] for c in self.centres), key=lambda c, i=i: abs(c - x[i])) for i in (0, 1)]
            centre = tuple(c if abs(c - value) <= 0.1 else value for c, value in zip(near, x, strict=True))
            q = self.firing(x) @ self.q
        if centre not in self.centres:
            self.centres, self.q, self.xi = [*self.centres, centre], [*self.q, q], [*self.xi, 0]

    def step(self, x, cost, after, terminated):
        if self.grows:
            self.grow(x)
        phi, q = self.firing(x), np.array(self.q)
        picks = np.full(len(q), (phi @ q).argmin()) if self.discrete else q.argmin(1)
        future = (self.firing(after) @ q).min() if self.discrete else self.firing(after) @ q.min(1)
        delta = cost + 0.8 * future * (not terminated) - phi @ q[range(len(q)), picks]
        for j, pick in enumerate(picks):
            self.q[j][pick] += 0.3 * delta * phi[j]
            if self.grows:
                self.xi[j] = ((50 - phi[j]) * self.xi[j] + phi[j] * delta**2) / 50
        return phi @ LEVELS[picks], delta


class PlainDenfis:
    def __init__(self):
        self.centres, self.radii, self.b, self.p = [], [], [], []

    def distance(self, z, j):
        return math.dist(z, self.centres[j]) / math.sqrt(3)

    def nearest(self, z):
        rules = sorted(range(len(self.centres)), key=lambda j: self.distance(z, j))[:3]
        firing = {j: np.prod(np.maximum(0, 1 - abs(z - self.centres[j]) / 0.16)) for j in rules}
        return {j: f for j, f in firing.items() if f > 0} or dict.fromkeys(rules[:1], 1)

    def costs(self, x):
        points = [np.array([*x, (level + 1) / 2]) for level in LEVELS]
        return [
            sum(f * (self.b[j] @ [1, *z]) for j, f in self.nearest(z).items())
            / (sum(self.nearest(z).values()) or 1)
            for z in points
        ]

    def cluster(self, z):
        rules = range(len(self.centres))
        if any(self.distance(z, j) <= self.radii[j] for j in rules):
            return
        size, j = min(((self.distance(z, j) + self.radii[j], j) for j in rules), default=(1, None))
        if size <= 0.16:
            self.radii[j] = size / 2
            self.centres[j] = self.centres[j] + (1 - size / 2 / self.distance(z, j)) * (z - self.centres[j])
        else:
            self.b.append(self.b[min(rules, key=lambda j: self.distance(z, j))] if rules else np.zeros(4))
            self.centres, self.radii, self.p = (
                [*self.centres, z],
                [*self.radii, 0],
                [*self.p, 100 * np.eye(4)],
            )

    def step(self, x, cost, after, terminated):
        costs = self.costs(x)
        level, delta = (
            LEVELS[np.argmin(costs)],
            cost + 0.8 * min(self.costs(after)) * (not terminated) - min(costs),
        )
        z = np.array([*x, (level + 1) / 2])
        self.cluster(z)
        for j in self.nearest(z):
            v, w = np.array([1, *z]), 1 - self.distance(z, j)
            kept, g = 1 if np.trace(self.p[j]) > 1000 else 0.99, self.p[j] @ v
            s = w / (kept + w * v @ g)
            self.b[j] = self.b[j] + s * g * (min(costs) + 0.3 * delta - v @ self.b[j])
            self.p[j] = (self.p[j] - s * np.outer(g, g)) / kept
        return level, delta


def learning_of(kind, structure, seeds):
    policy = structure.build(TASK)
    for name in policy.learned_buffers:
        setattr(policy, name, torch.stack([policy.get_buffer(name)] * len(seeds)))
    return kind(policy, structure, SETTINGS, seeds)


@pytest.mark.parametrize(
    ("kind", "structure", "plain"),
    [
        (FQLLearning, FQLSettings(), PlainFQL(grows=False, discrete=False)),
        (FQLLearning, FQLSettings(discrete=True), PlainFQL(grows=False, discrete=True)),
        (DFQLLearning, DFQLSettings(max_rules=80), PlainFQL(grows=True, discrete=False)),
        (DFQLLearning, DFQLSettings(max_rules=80, discrete=True), PlainFQL(grows=True, discrete=True)),
        (DenfisLearning, DenfisSettings(max_rules=80), PlainDenfis()),
    ],
    ids=["fql", "fql-discrete", "dfql", "dfql-discrete", "denfis"],
)
def test_a_link_learns_as_the_equations_say(kind, structure, plain):
    rng, learning = np.random.default_rng(0), learning_of(kind, structure, seeds=[0, 1])
    states = rng.uniform(0.1, 0.9, (151, 2, 4))
    for obs, after in itertools.pairwise(states):
        costs, terminated = 2 * rng.random((2, 2)), rng.random(2) < 0.1
        outputs, errors = learning.act(obs, epsilon=0), learning.learn(-costs, after, terminated)
        expected = plain.step(obs[1, 2:], costs[1, 1], after[1, 2:], terminated[1])
        assert (outputs[1, 1].item(), errors[1, 1]) == pytest.approx(expected, abs=1e-9)
    assert learning.policy.alive[1, 1].sum() == len(plain.centres) > 10


def test_exploration_picks_each_level_alike_with_probability_epsilon():
    learning = learning_of(FQLLearning, FQLSettings(discrete=True), seeds=list(range(20)))
    outputs = torch.stack([learning.act(np.zeros((20, 4)), epsilon=0.3) for _ in range(200)])
    assert [(outputs == level).double().mean() for level in LEVELS] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.015
    )


@pytest.mark.parametrize(
    ("kind", "structure"),
    [(DFQLLearning, DFQLSettings(max_rules=4)), (DenfisLearning, DenfisSettings(max_rules=4))],
)
def test_at_the_cap_growth_stops_and_learning_goes_on(kind, structure):
    rng, learning = np.random.default_rng(0), learning_of(kind, structure, seeds=[0])
    for _ in range(300):
        learning.act(rng.random((1, 4)), epsilon=1)
        errors = learning.learn(np.full((1, 2), -2.0), rng.random((1, 4)), np.array([True]))
    assert learning.policy.alive.all()
    assert np.abs(errors).max() < 0.5  # from 2 at first


def test_the_offline_start_recovers_costs_that_are_linear_for_each_choice():
    policy = DenfisSettings().build(TASK)
    obs = torch.from_numpy(np.random.default_rng(0).uniform(0.2, 0.8, (300, 4)))
    slopes = torch.tensor([[1, -2, 0.5], [0, 1, 3]], dtype=torch.float64)
    costs = policy.locate(obs) @ slopes + torch.tensor([[0], [1]])
    start_offline(policy, obs, costs)
    torch.testing.assert_close(policy.costs(policy.locate(obs)), costs, atol=0.01, rtol=0)
    assert policy.radii.max() <= 0.08


def test_epsilon_falls_by_a_tenth_each_period_down_to_its_floor():
    assert [FuzzyQSettings().epsilon_at(steps) for steps in (0, 999, 1000, 2500, 10**9)] == pytest.approx(
        [0.5, 0.5, 0.45, 0.405, 0.002]
    )
