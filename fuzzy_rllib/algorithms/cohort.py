"""RLlib's Algorithm, EnvRunner and Learner, made to train a cohort in one process with array code.

The runner and the learner share one `CohortModule`, so no weights are ever synchronised, and batches are
columns [seeds, samples, ...], so no connector or episode object is built.
"""

import bisect
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from fuzzy_rllib.algorithms.history import mean_return
from fuzzy_rllib.algorithms.modules import CohortModule, PolicyModule, spaces_of
from fuzzy_rllib.algorithms.snapshot_format import decode, encode
from fuzzy_rllib.algorithms.spec import CohortSpec
from fuzzy_rllib.cohort.adam import BlockAdam
from fuzzy_rllib.cohort.rollouts import CohortEnvs
from fuzzy_rllib.cohort.stack import Stack
from fuzzy_rllib.cohort.state import Unsavable, restore, state_of
from fuzzy_rllib.cohort.tally import Tally

# Every build warns that the default API stack is in use, and that RLlib calls a deprecated part of itself.
for _noisy in ("ray.rllib.algorithms.algorithm_config", "ray._common.deprecation"):
    logging.getLogger(_noisy).setLevel(logging.ERROR)


class CohortRunner(EnvRunner):
    """Owns the cohort's environments. A subclass gives `sample`."""

    saved: ClassVar[tuple[str, ...]] = ("envs",)

    def __init__(self, *, config: AlgorithmConfig, module: CohortModule) -> None:
        super().__init__(config=config, worker_index=0)
        self.cohort: CohortSpec = module.model_config["cohort"]
        self.module = module
        self.envs = self.make_envs()

    def make_envs(self) -> CohortEnvs:
        return CohortEnvs(self.cohort.env, self.cohort.seeds, self.config.num_envs_per_env_runner)

    def assert_healthy(self) -> None:
        assert self.module is not None

    def get_spaces(self) -> dict[str, Any]:
        return {DEFAULT_MODULE_ID: (self.module.observation_space, self.module.action_space)}

    def stop(self) -> None:
        self.envs.close()


class CohortLearner(TorchLearner):
    """Owns the cohort's module and counts its updates. A subclass gives `update(batch=columns)`."""

    statistics: ClassVar[tuple[str, ...]] = ()
    """The names of what each update passes to `record`."""
    saved: ClassVar[tuple[str, ...]] = ("stack.tensors", "_adam", "tally")

    def build(self) -> None:
        super().build()
        module = self.module[DEFAULT_MODULE_ID]
        self.cohort: CohortSpec = module.model_config["cohort"]
        self.stack: Stack = module.stack
        self.tally = Tally(self.stack.size, len(self.statistics))

    @classmethod
    def rl_module_required_apis(cls) -> list[type]:
        return []

    def configure_optimizers_for_module(self, module_id: str, config: AlgorithmConfig | None = None) -> None:
        module = self.module[module_id]
        settings = module.model_config["cohort"].algorithm
        groups = [
            {"params": [block], "lr": settings.critic_lr if name == "critic" else settings.lr}
            for name, block in module.stack.blocks.items()
        ]
        if groups:
            self.optimizer = BlockAdam(groups)
            self.register_optimizer(
                module_id=module_id, optimizer=self.optimizer, params=list(module.parameters())
            )

    def compute_loss_for_module(self, **kwargs: Any) -> Tensor:
        raise NotImplementedError("a cohort has a loss for each seed, which `update` differentiates itself")

    @property
    def updates(self) -> int:
        return self.tally.count

    def record(self, statistics: Tensor) -> None:
        """Count one update, with its statistics [seeds, len(self.statistics)]."""
        self.tally.add(statistics)

    def take_statistics(self) -> dict[str, list[float]]:
        """Each seed's means since the last call; NaN if there was no update."""
        *_, means = self.tally.means().values()
        self.tally.mark()
        return dict(zip(self.statistics, means.T.tolist(), strict=True))

    @property
    def _adam(self) -> dict[str, dict[str, Any]]:
        return {name: state | {"step": state["step"].item()} for name, state in self._adam_by_block().items()}

    @_adam.setter
    def _adam(self, saved: dict[str, dict[str, Any]]) -> None:
        for name, state in self._adam_by_block().items():
            for key, tensor in state.items():
                tensor[...] = saved[name][key]  # in place, since compiled updates hold views

    def _adam_by_block(self) -> dict[str, dict[str, Tensor]]:
        if not hasattr(self, "optimizer"):
            return {}
        self.optimizer.moments()  # creates them, if there has been no update
        return {name: self.optimizer.state[block] for name, block in self.stack.blocks.items()}


class CohortAlgorithm(Algorithm):
    """Each `train()` takes every seed through one of the cohort's stages. A subclass gives `iterate`."""

    saved: ClassVar[tuple[str, ...]] = ("runner", "learner", "offline_env_steps", "offline_updates")

    def setup(self, config: AlgorithmConfig) -> None:
        # Stock `setup` builds groups for remote actors, which start Ray even when they stay empty.
        self.callbacks: list[Any] = []
        self.env_runner_group = None
        self._set_up_metrics()
        spaces = {DEFAULT_MODULE_ID: (self.config.observation_space, self.config.action_space)}
        self.learner: CohortLearner = self.config.build_learner(spaces=spaces)
        self.runner: Any = self.config.env_runner_cls(config=self.config, module=self.get_module())
        self.cohort = self.learner.cohort
        self.offline_env_steps = self.offline_updates = 0
        """What `pretrain` spent for each seed."""
        self.stage_ends: Sequence[int] = _stage_ends(self.cohort)
        """The steps of the training environments at which each `train()` returns."""
        self.before_iteration: Callable[[], None] = lambda: None
        """Called when all state is in what the classes declare as `saved`."""

    def _setup_logdir(self) -> None:
        """MLflow holds the record, so there is no folder under ~/ray_results."""

    def restore_env_runners(self, env_runner_group: None) -> list[int]:
        return []

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> CohortModule:
        return self.learner.module[module_id]

    @property
    def env_steps(self) -> int:
        return self.offline_env_steps + self.runner.envs.steps

    @property
    def updates(self) -> int:
        return self.offline_updates + self.learner.updates

    @property
    def stage_end(self) -> int:
        """The steps of the training environments at which this `train()`, or the next, returns."""
        ends = self.stage_ends
        return ends[bisect.bisect(ends, self.runner.envs.steps, hi=len(ends) - 1)]

    @property
    def finished(self) -> bool:
        envs = self.runner.envs
        return envs.steps >= self.cohort.algorithm.total_env_steps() or len(envs.stopped) == envs.shape[0]

    def pretrain(self) -> bool:
        """Do whatever learning comes before the first iteration, and say whether there was any.

        A cohort that resumes from a snapshot skips this.
        """
        return False

    def iterate(self) -> None:
        """Take `steps_per_iteration` steps for each seed, and learn from them."""
        raise NotImplementedError

    def extras(self, position: int, env_steps: int) -> dict[str, Tensor]:
        """What a seed's checkpoint of that earlier moment holds beside its policy."""
        return {}

    def covered(self, position: int) -> np.ndarray:
        """The lowest and highest observation that a seed has learned from, [2, obs_dim]."""
        return self.runner.envs.covered(position)

    def training_step(self) -> None:
        envs, stage_end = self.runner.envs, self.stage_end
        before = envs.steps
        with np.errstate(all="ignore"):  # a seed that diverges is reported as such, not by warnings
            while envs.steps < stage_end and not self.finished:
                self.before_iteration()
                self.iterate()
        sampled = envs.steps - before
        self.metrics.log_value(
            (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME), sampled, reduce="lifetime_sum"
        )

    def take_statistics(self) -> dict[str, list[float]]:
        """For each seed, what training measured since the last call; NaN where it measured nothing."""
        returns = [mean_return(each) for each in self.runner.envs.take_returns()]
        return {"return": returns} | self.learner.take_statistics()

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, bytes]:
        """By seed, so that `set_state` can take them into another cohort of the same settings."""
        if self.runner.envs.stopped:
            raise Unsavable("a seed of this cohort has stopped")
        seeds = self.cohort.seeds
        return {
            str(seed): encode(state_of(self, position, len(seeds))) for position, seed in enumerate(seeds)
        }

    def set_state(self, state: dict[str, bytes]) -> None:
        restore(self, [decode(state[str(seed)]) for seed in self.cohort.seeds])

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """What RLlib's `save` calls. The stock one would write pickles, and leave out most of the state."""
        for seed, content in self.get_state().items():
            Path(checkpoint_dir, f"{seed}.safetensors").write_bytes(content)

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        self.set_state({path.stem: path.read_bytes() for path in Path(checkpoint_dir).glob("*.safetensors")})

    def cleanup(self) -> None:
        self.runner.stop()


class PlainConfig(AlgorithmConfig):
    """For an algorithm that extends none of RLlib's own."""

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=CohortModule)


def _stage_ends(cohort: CohortSpec) -> list[int]:
    steps = cohort.algorithm.steps_per_iteration()
    iterations = cohort.algorithm.total_env_steps() // steps
    stages = max(1, min(cohort.stages, iterations))
    return [math.ceil(iterations * stage / stages) * steps for stage in range(1, stages + 1)]


def configure(
    config: AlgorithmConfig,
    cohort: CohortSpec,
    *,
    member: type[PolicyModule],
    runner: type[CohortRunner],
    learner: type[CohortLearner],
    num_envs: int = 1,
) -> AlgorithmConfig:
    """Point an RLlib config at a cohort and at the classes that train it."""
    module = RLModuleSpec(module_class=CohortModule, model_config={"cohort": cohort, "member_class": member})
    return (
        config.environment(**spaces_of(cohort.task))
        .env_runners(env_runner_cls=runner, num_env_runners=0, num_envs_per_env_runner=num_envs)
        .learners(learner_class=learner, num_learners=0)
        .rl_module(rl_module_spec=module)
        .reporting(min_sample_timesteps_per_iteration=0)
        .debugging(log_sys_usage=False)
    )
