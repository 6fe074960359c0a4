"""A policy as a Q-network, with its target network."""

import copy
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn.dqn_learner import QF_NEXT_PREDS, QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI
from torch import Tensor, nn

from fuzzy_rllib.algorithms.modules import PolicyModule


class DQNModule(PolicyModule, QNetAPI, TargetNetworkAPI):
    """A cohort uses `policy` and `target` directly; the methods are what a stock `DQNConfig` calls."""

    def setup(self) -> None:
        super().setup()
        self.make_target_networks()

    def make_target_networks(self) -> None:
        self.target = copy.deepcopy(self.policy).requires_grad_(False)

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.policy, self.target)]

    def compute_q_values(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {QF_PREDS: self.policy(batch[Columns.OBS])}

    def forward_target(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {QF_PREDS: self.target(batch[Columns.OBS])}

    def _forward_inference(self, batch: dict[str, Tensor], **kwargs: Any) -> dict[str, Tensor]:
        return {Columns.ACTIONS: self.policy(batch[Columns.OBS]).argmax(-1)}

    def _forward_exploration(self, batch: dict[str, Tensor], t: int = 0, **kwargs: Any) -> dict[str, Tensor]:
        # RLlib's own rule never draws an action whose value is exactly 0.
        epsilon = self.model_config["epsilon"]  # a number, or points (step, value)
        if isinstance(epsilon, list):
            epsilon = np.interp(t, *np.transpose(epsilon))
        greedy = self._forward_inference(batch)[Columns.ACTIONS]
        random = torch.randint_like(greedy, self.task.out_dim)
        return {Columns.ACTIONS: torch.where(torch.rand(len(greedy)) < epsilon, random, greedy)}

    def _forward_train(self, batch: dict[str, Tensor], **kwargs: Any) -> dict[str, Tensor]:
        return {
            QF_PREDS: self.policy(batch[Columns.OBS]),
            QF_NEXT_PREDS: self.policy(batch[Columns.NEXT_OBS]),
            QF_TARGET_NEXT_PREDS: self.target(batch[Columns.NEXT_OBS]),
        }
