"""A user's own policy: `Class(obs_dim, out_dim, **settings)`, named as `module:Class`."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from pydantic import ConfigDict
from torch import Tensor, nn

from fuzzy_rllib.cohort.stack import Stack
from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.seeding import seeded


def _alike(outputs: Tensor, others: Tensor) -> bool:
    return torch.allclose(outputs, others, rtol=1e-3, atol=1e-5, equal_nan=True)


class UserPolicy(nn.Module):
    """Marks a user's module. It is run in float32 as written, where built-in policies act in float64."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, obs: Tensor) -> Tensor:
        return self.module(obs)


class UserPolicySettings(PolicySettings):
    """Your own `nn.Module`, from raw observations [N, obs_dim] to [N, out_dim]; it gets the other keys."""

    model_config = ConfigDict(extra="allow")

    def build(self, task: Task) -> UserPolicy:
        policy_class = pkgutil.resolve_name(self.name)
        return UserPolicy(policy_class(task.obs_dim, task.out_dim, **(self.model_extra or {})))

    def check(self, task: Task) -> None:
        with self._refusing("cannot be built as Class(obs_dim, out_dim, **settings)"):
            policy, again, other = (self._built_from(seed, task) for seed in (0, 0, 1))
        if not isinstance(policy.module, nn.Module):
            raise InputError(f"policy {self.name} should be a torch.nn.Module")

        obs = torch.linspace(-1, 1, 5 * task.obs_dim).reshape(5, task.obs_dim)
        with self._refusing(f"fails on observations of shape {list(obs.shape)}"), torch.random.fork_rng():
            fresh = policy(obs)
            shape = list(fresh.shape)
        if shape != [5, task.out_dim]:
            raise InputError(
                f"policy {self.name} should map [5, {task.obs_dim}] to [5, {task.out_dim}], not {shape}"
            )

        with self._refusing("cannot run under torch.vmap, which trains the seeds together"):
            Stack([policy, other]).map(UserPolicy.forward)(torch.stack([obs, obs]))
        if not _alike(policy(obs)[:2], policy(obs[:2])):
            raise InputError(
                f"policy {self.name} gives an observation an output that depends on the rest of its batch "
                "or on earlier calls, as BatchNorm does, so it could not be deployed; use LayerNorm"
            )
        if not _alike(fresh, again(obs)):
            raise InputError(
                f"policy {self.name} starts differently from the same seed; draw its weights from torch's "
                "global generator, which each run seeds"
            )
        other.load_state_dict(policy.state_dict())
        if not _alike(policy(obs), other(obs)):
            raise InputError(
                f"policy {self.name} depends on values outside its state_dict, which no checkpoint would "
                "hold; keep them with register_buffer or as nn.Parameter"
            )

    def _built_from(self, seed: int, task: Task) -> UserPolicy:
        with seeded(seed):
            return self.build(task)

    @contextmanager
    def _refusing(self, problem: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"policy {self.name} {problem}: {type(error).__name__}: {reason}") from error
