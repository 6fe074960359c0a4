import cmaes
import gymnasium
import numpy as np
import pytest
import torch

from fuzzy_rllib.algorithms.evolution import algorithm as evolution
from fuzzy_rllib.algorithms.evolution.settings import EvolutionSettings
from fuzzy_rllib.cohort.state import Misfit
from fuzzy_rllib.cohort.streams import derived_seeds
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.mlp import MLPSettings
from fuzzy_rllib.sweep.variant import VariantSettings

LINEAR = {"name": "tsk", "rules": 1}
SHORT = {"name": "evolution", "env_steps": 3000, "population": 6, "episodes": 2}


class Ledge(gymnasium.Env):
    """One step. The higher the action the better, but above 0.5 the numbers blow up."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
    metadata = {"render_modes": [], "metrics": {"height": "min"}}
    steps = 0

    def reset(self, *, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        Ledge.steps += 1
        reward = np.nan if action[0] > 0.5 else float(action[0])
        return np.float32([0]), reward, True, False, {"metrics": {"height": abs(action[0] + 0.25)}}


gymnasium.register("Ledge-v0", Ledge)


def finished(algorithm):
    while not algorithm.finished:
        algorithm.train()
    return [algorithm.learner.stack.member(at).policy for at in range(algorithm.learner.stack.size)]


def test_it_is_plain_cma_es_on_stock_episodes(build):
    algorithm = build("CartPole-v1", SHORT, LINEAR, seeds=[4])
    policy = algorithm.learner.stack.member(0).policy
    origin, env, steps = policy.consequents.detach().clone(), gymnasium.make("CartPole-v1"), 0
    strategy = cmaes.CMA(np.zeros(10), 0.3, seed=derived_seeds(4, "strategy", 1)[0], population_size=6)

    def moved(move):
        return origin + evolution.UNTRAINED_SIZE * torch.tensor(move).float().view(1, 2, 5)

    def length(move, scenario):
        policy.consequents.data = moved(move)
        obs, over, count = env.reset(seed=scenario)[0], False, 0
        while not over:
            obs, _, ended, cut, _ = env.step(int(policy(torch.from_numpy(obs)[None]).argmax()))
            over, count = ended or cut, count + 1
        return count

    means = []
    while True:
        scenarios = derived_seeds(4, f"generation {strategy.generation}", 2)
        moves = [strategy.ask() for _ in range(6)]
        lengths = [sum(length(move, scenario) for scenario in scenarios) for move in moves]
        if (steps := steps + sum(lengths)) > 3000:
            break
        strategy.tell([(move, -total) for move, total in zip(moves, lengths, strict=True)])
        means.append(strategy.mean.copy())
    assert strategy.generation > 1
    average = np.average(means, axis=0, weights=[g * (g + 1) * (g + 2) for g in range(1, len(means) + 1)])
    torch.testing.assert_close(finished(algorithm)[0].consequents.detach(), moved(average))


@pytest.mark.parametrize(
    ("env", "policy"),
    [("CartPole-v1", {"name": "tsk", "rules": 3}), ("Pendulum-v1", {"name": "mlp", "hidden": [70]})],
)
def test_a_seed_evolves_the_same_alone_and_in_company(build, env, policy):
    env = {"id": env, "kwargs": {"max_episode_steps": 40}}
    [alone], (other, same, _) = (finished(build(env, SHORT, policy, seeds)) for seeds in ([7], [1, 7, 2]))
    torch.testing.assert_close(same.state_dict(), alone.state_dict(), rtol=0, atol=0)
    assert not torch.equal(next(other.parameters()), next(alone.parameters()))


@pytest.mark.parametrize(("objective", "best"), [({"return": 1}, 0.5), ({"return": 1, "height": 3}, -0.25)])
def test_it_spends_its_budget_exactly_and_ranks_a_blow_up_last(build, objective, best):
    settings = SHORT | {"env_steps": 999, "episodes": 1, "sigma": 0.03, "objective": objective}
    algorithm, Ledge.steps = build("Ledge-v0", settings, LINEAR | {"order": 0}, seeds=[0, 1]), 0
    for policy in finished(algorithm):
        action = Controller(policy, algorithm.cohort.task)(torch.zeros(1, 1))
        assert action.item() == pytest.approx(best, abs=1e-3)
    assert (algorithm.env_steps, Ledge.steps, algorithm.runner.envs.stopped) == (1000, 2000, {})


def test_an_unknown_objective_and_an_oversized_generation_are_refused(build):
    cohort = build("Ledge-v0", SHORT, LINEAR).cohort
    with pytest.raises(InputError, match="`heigth`; the metrics are return, length, height"):
        EvolutionSettings(objective={"heigth": 1}).check(cohort.task, cohort.policy)
    with pytest.raises(ValueError, match="is 6,000, and the limit is 4,096"):
        VariantSettings.model_validate(
            {"env": "Ledge-v0", "policy": LINEAR, "algorithm": SHORT | {"episodes": 1000}}
        )
    with pytest.raises(ValueError, match="is 1,000, and the limit is 512"):
        EvolutionSettings(population=1000, episodes=1)
    with pytest.raises(InputError, match="is 6,035,976, and the limit is 5,000,000"):
        EvolutionSettings().check(cohort.task, MLPSettings(hidden=[500, 499]))


def test_a_budget_that_finishes_no_generation_is_an_error_and_the_curve_counts_generations(build):
    env = {"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 100}}  # 1,200 steps a generation
    too_short, enough = (build(env, SHORT | {"env_steps": steps}, LINEAR) for steps in (1000, 3000))
    finished(too_short), finished(enough)
    assert "1,000 steps did not finish one generation of 12" in str(too_short.runner.envs.stopped[0])
    assert (enough.runner.envs.stopped, enough.take_statistics()["generations"]) == ({}, [2])


def test_a_strategy_that_overflows_starts_anew(build):
    learner = build("Ledge-v0", SHORT | {"population": 24}, LINEAR | {"order": 0}).learner
    learner.start(trained=False)
    for _ in range(150):  # the further the better, so the steps grow without end
        learner.update(0, (-learner.candidates(0).sum(1)).tolist())
    assert 1e20 < learner.block.sum() < np.inf


def test_a_strategy_that_is_retraced_differently_is_not_resumed(build, monkeypatch):
    env = {"id": "CartPole-v1", "kwargs": {"max_episode_steps": 20}}
    first, second = (build(env, SHORT | {"env_steps": 1}, LINEAR) for _ in range(2))
    finished(first)
    second.set_state(first.get_state())
    eigh = np.linalg.eigh  # another processor may well give the opposite eigenvectors
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: (eigh(matrix)[0], -eigh(matrix)[1]))
    with pytest.raises(Misfit, match="cannot be retraced"):
        second.set_state(first.get_state())
