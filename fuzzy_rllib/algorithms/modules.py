"""RLModules: one for a single policy, which stock RLlib can train, and one that stacks a copy per seed."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule

from fuzzy_rllib.cohort.stack import Stack
from fuzzy_rllib.envs.describing import describe, measure_ranges
from fuzzy_rllib.envs.settings import EnvSettings
from fuzzy_rllib.envs.task import DiscreteActions, Task
from fuzzy_rllib.policies.controller import actuator_for
from fuzzy_rllib.policies.registry import policy_settings
from fuzzy_rllib.policies.seeding import seeded


def spaces_of(task: Task) -> dict[str, gym.Space[Any]]:
    actions = task.actions
    return {
        "observation_space": gym.spaces.Box(-np.inf, np.inf, (task.obs_dim,), np.float32),
        "action_space": gym.spaces.Discrete(actions.count, start=actions.start)
        if isinstance(actions, DiscreteActions)
        else gym.spaces.Box(np.array(actions.low, np.float32), np.array(actions.high, np.float32)),
    }


class PolicyModule(TorchRLModule):
    """Holds one policy as `self.policy`.

    `model_config` is plain data: `task`, and the `policy` and `algorithm` sections of a sweep file.
    """

    def setup(self) -> None:
        self.task = Task.model_validate(self.model_config["task"])
        self.policy = policy_settings(self.model_config["policy"]).build(self.task)
        self.actuator = actuator_for(self.task)

    @classmethod
    def spec(cls, env: str | dict[str, Any], policy: dict[str, Any]) -> RLModuleSpec:
        """For `config.rl_module(rl_module_spec=...)`, from the `env` and `policy` of a sweep file."""
        env_settings = EnvSettings.model_validate(env)
        task = measure_ranges(describe(env_settings), env_settings)
        settings = policy_settings(policy)
        settings.check(task)
        model_config = {"task": task.model_dump(), "policy": settings.model_dump(), "algorithm": {}}
        return RLModuleSpec(module_class=cls, model_config=model_config)


class CohortModule(TorchRLModule):
    """A `PolicyModule` for each seed, as one `Stack`. Batches have a leading axis of seeds.

    `model_config` holds `cohort`, a `CohortSpec`, and `member_class`.
    """

    def setup(self) -> None:
        cohort, member_class = self.model_config["cohort"], self.model_config["member_class"]
        sections = {name: getattr(cohort, name).model_dump() for name in ("task", "policy", "algorithm")}
        members = []
        for seed in cohort.seeds:
            with seeded(seed):
                members.append(member_class(model_config=sections, **spaces_of(cohort.task)))
        self.stack = Stack(
            members, block_of=lambda name: "critic" if name.startswith("critic.") else "policy"
        )
        self._outputs = self.stack.map(lambda member, obs: member.policy(obs))

    def _forward(self, batch: dict[str, torch.Tensor], **kwargs: Any) -> dict[str, torch.Tensor]:
        return {"outputs": self._outputs(batch["obs"])}
