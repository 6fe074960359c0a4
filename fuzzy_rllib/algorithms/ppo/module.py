"""A policy with its critic, as PPO needs them."""

import math
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from torch import Tensor, nn

from fuzzy_rllib.algorithms.modules import PolicyModule
from fuzzy_rllib.algorithms.ppo.distributions import distribution_for
from fuzzy_rllib.algorithms.ppo.settings import PPOSettings
from fuzzy_rllib.envs.task import ContinuousActions
from fuzzy_rllib.policies.mlp import mlp
from fuzzy_rllib.policies.scaling import InputScale


class PPOModule(PolicyModule, ValueFunctionAPI):
    """The policy gives logits, or the means of a Gaussian whose spread is learned apart from the state."""

    def setup(self) -> None:
        super().setup()
        settings = PPOSettings.model_validate(self.model_config["algorithm"])
        scale = InputScale(self.task, settings.scale_critic_inputs)
        self.critic = mlp(scale, [self.task.obs_dim, *settings.critic_hidden, 1], "tanh", output_gain=1.0)
        self.log_std: Tensor | None = None
        if isinstance(self.task.actions, ContinuousActions):
            self.log_std = nn.Parameter(torch.full((self.task.out_dim,), math.log(settings.initial_std)))

    def distribution_inputs(self, obs: Tensor) -> Tensor:
        outputs = self.policy(obs)
        return (
            outputs if self.log_std is None else torch.cat([outputs, self.log_std.expand_as(outputs)], dim=-1)
        )

    def distribution(self, obs: Tensor) -> Any:
        return distribution_for(self.task)(self.distribution_inputs(obs))

    def values(self, obs: Tensor) -> Tensor:
        return self.critic(obs).squeeze(-1)

    def _forward(self, batch: dict[str, Tensor], **kwargs: Any) -> dict[str, Tensor]:
        return {Columns.ACTION_DIST_INPUTS: self.distribution_inputs(batch[Columns.OBS])}

    def compute_values(self, batch: dict[str, Tensor], embeddings: Any = None) -> Tensor:
        return self.values(batch[Columns.OBS])
