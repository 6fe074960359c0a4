"""Evolution for a cohort: each seed has a strategy of its own, and all candidates play as one stack."""

from functools import partial
from typing import Any, TypeAlias

import cmaes
import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from torch import Tensor

from fuzzy_rllib.algorithms.cohort import CohortAlgorithm, CohortLearner, CohortRunner, PlainConfig, configure
from fuzzy_rllib.algorithms.evolution.contest import Contest
from fuzzy_rllib.algorithms.freedom import Freedom, laid_out
from fuzzy_rllib.algorithms.modules import PolicyModule
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.cohort.stack import Stack
from fuzzy_rllib.cohort.state import Misfit
from fuzzy_rllib.cohort.streams import derived_seeds
from fuzzy_rllib.errors import InputError

STEPS_BETWEEN_PAUSES = 2000
"""For each copy of the environment."""
RECENCY = 4
"""The policy is an average of the strategy's means, with weights that grow as generation ** (RECENCY - 1)."""
UNTRAINED_SIZE = 10.0
MOST_CORRELATED = 400
"""With more free numbers than this, a full covariance costs more than it can learn, and only scales adapt."""
LONGEST_MOVE = 1e32
"""What `cmaes` accepts. A strategy that goes further starts anew from its policy."""

Strategy: TypeAlias = cmaes.CMA | cmaes.SepCMA


def _act(member: PolicyModule, obs: Tensor) -> Tensor:
    return member.actuator(member.actuator.greedy(member.policy(obs)))


class EvolutionRunner(CohortRunner):
    envs: Contest
    saved = ()

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        stack, population = self.module.stack, self.cohort.algorithm.population
        members = [stack.member(position) for position in range(stack.size)]
        self._candidates = Stack([member for member in members for _ in range(population)])
        self._act = self._candidates.map(_act)

    def make_envs(self) -> Contest:
        return Contest(self.cohort)

    def copy_policies(self) -> None:
        """Give the candidates their seed's tensors, of which those that are not trained will stay."""
        for name, tensor in self._candidates.tensors.items():
            tensor.copy_(
                self.module.stack.tensors[name].repeat_interleave(self.cohort.algorithm.population, 0)
            )

    def field(self, position: int, rows: Tensor) -> None:
        """Put a seed's candidates in their places."""
        self._candidates.blocks["all"].detach().split(len(rows))[position].copy_(rows)

    def sample(self, *, due: np.ndarray, **kwargs: Any) -> list[int]:
        """One step of the candidates that are due. Returns the seeds whose generation is now decided."""
        obs = torch.from_numpy(self.envs.obs).flatten(0, 1).unflatten(0, (self._candidates.size, -1))
        return self.envs.play(self._act(obs).flatten(0, 1).numpy(), due)


class EvolutionLearner(CohortLearner):
    """A seed's strategy moves its free numbers away from their origin, each in units of its own size."""

    saved = ("origin", "_rankings")

    def build(self) -> None:
        super().build()
        self.block = self.stack.blocks["policy"].detach()
        self.origin = self.block.clone()
        self._rankings: list[list[list[float]]] = [[] for _ in self.cohort.seeds]
        """Each seed's costs, generation by generation. The state of its strategy follows from them."""

    def configure_optimizers_for_module(self, module_id: str, config: AlgorithmConfig | None = None) -> None:
        """There are no gradients."""

    def start(self, trained: bool) -> None:
        """Centre the strategies on the origin, and take them through the generations so far."""
        self.block.copy_(self.origin)
        members = [self.stack.member(position) for position in range(self.stack.size)]
        self._freedom = Freedom(members)
        self._units = laid_out(members, partial(_unit, trained))
        self._averages = [np.zeros(count) for count in self._freedom.counts]
        self._strategies = [self._new_strategy(position, generation=0) for position in range(self.stack.size)]
        self._asked = [_ask(strategy) for strategy in self._strategies]
        for position, rankings in enumerate(self._rankings):
            for generation, costs in enumerate(rankings, 1):
                self._tell(position, generation, costs)

    def generation(self, position: int) -> int:
        return len(self._rankings[position])

    def candidates(self, position: int) -> Tensor:
        """Those of a seed's present generation, as rows of a block."""
        return self._rows(position, self._asked[position])

    def update(self, position: int, costs: list[float], **kwargs: Any) -> None:
        """Move a seed's strategy, and with it its policy, towards the candidates of least cost."""
        self._rankings[position].append(costs)
        self._tell(position, self.generation(position), costs)

    def _new_strategy(self, position: int, generation: int) -> Strategy:
        settings, mean = self.cohort.algorithm, self._averages[position]
        return (cmaes.CMA if len(mean) <= MOST_CORRELATED else cmaes.SepCMA)(
            mean.copy(),
            settings.sigma,
            seed=derived_seeds(self.cohort.seeds[position], "strategy", generation + 1)[-1],
            population_size=settings.population,
        )

    def _tell(self, position: int, generation: int, costs: list[float]) -> None:
        strategy, average = self._strategies[position], self._averages[position]
        strategy.tell(list(zip(self._asked[position], costs, strict=True)))
        try:
            self._asked[position] = _ask(strategy)
        except (OverflowError, np.linalg.LinAlgError):  # as after a thousand generations of ties
            strategy = self._strategies[position] = self._new_strategy(position, generation)
            self._asked[position] = _ask(strategy)
        # Near an optimum the ranks are mostly luck, so the mean wanders around it. Its average does not.
        average += (strategy.mean - average) * RECENCY / (generation + RECENCY - 1)
        self.block[position] = self._rows(position, average[None])[0]

    def _rows(self, position: int, moves: np.ndarray) -> Tensor:
        spread = self._freedom.spread(position, torch.from_numpy(moves).float())
        reach = self._freedom.reach[position]
        return (self.origin[position] + self._units[position] * spread).clamp(-reach, reach)


def _ask(strategy: Strategy) -> np.ndarray:
    moves = np.stack([strategy.ask() for _ in range(strategy.population_size)])
    if not (np.abs(moves) < LONGEST_MOVE).all():  # true for NaN
        raise OverflowError
    return moves


def _unit(trained: bool, name: str, values: Tensor) -> Tensor:
    """Premises move in half ranges of their inputs; other numbers by the size that they have, or will."""
    if name.endswith(("centres", "log_widths")):
        return torch.ones_like(values)
    if not (trained and values.any()):
        return torch.full_like(values, UNTRAINED_SIZE)
    return values[values != 0].square().mean().sqrt().expand_as(values)


class CohortEvolution(CohortAlgorithm):
    learner: EvolutionLearner
    runner: EvolutionRunner
    saved = ()

    @classmethod
    def get_default_config(cls) -> AlgorithmConfig:
        return PlainConfig(algo_class=cls)

    def iterate(self) -> None:
        contest, learner = self.runner.envs, self.learner
        if not contest.steps:
            learner.origin.copy_(learner.block)
            self._start()
            for position in range(learner.stack.size):
                contest.begin(position, generation=0)
        # Seeds wait for each other at every pause, so pauses are some generations apart.
        contest.steps = min(self.stage_end, contest.steps + contest.shape[1] * STEPS_BETWEEN_PAUSES)
        while (due := contest.due()).any():
            for position in self.runner.sample(due=due):
                learner.update(position, contest.costs(position))
                self.runner.field(position, learner.candidates(position))
                contest.begin(position, learner.generation(position))
        if self.finished and not self.offline_updates:
            self._fail_the_untrained()

    def take_statistics(self) -> dict[str, list[float]]:
        generations = [float(self.learner.generation(at)) for at in range(self.learner.stack.size)]
        return super().take_statistics() | {"generations": generations}

    def restored(self) -> None:
        if self.runner.envs.steps:
            policies = self.learner.block.clone()
            self._start()
            # Eigenvectors that round differently give other candidates than those that were ranked.
            if not torch.equal(self.learner.block, policies):
                raise Misfit("holds a strategy that cannot be retraced here")

    def _fail_the_untrained(self) -> None:
        contest = self.runner.envs
        message = (
            f"{contest.steps:,} steps did not finish one generation of {contest.shape[1]:,} episodes, so "
            "nothing was learned. Raise `env_steps`, or lower `population`, `episodes` or their length."
        )
        for position in range(self.learner.stack.size):
            if not self.learner.generation(position):
                contest.stop(position, InputError(message))

    def _start(self) -> None:
        self.learner.start(trained=self.offline_updates > 0)
        self.runner.copy_policies()
        for position in range(self.learner.stack.size):
            self.runner.field(position, self.learner.candidates(position))


def cohort_config(cohort: CohortSpec, algorithm: type[CohortEvolution] = CohortEvolution) -> AlgorithmConfig:
    config = algorithm.get_default_config()
    return configure(config, cohort, member=PolicyModule, runner=EvolutionRunner, learner=EvolutionLearner)
