"""A trained policy as one safetensors file: its tensors, and as JSON what is needed to rebuild it."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor, nn

from fuzzy_rllib.envs.task import Task
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.base import PolicySettings
from fuzzy_rllib.policies.registry import policy_settings


class Description(BaseModel):
    """Stored as the UTF-8 bytes of a tensor, beside `policy.<name>` and `extras.<name>`."""

    format_version: Literal[1] = 1
    settings: dict[str, Any]
    task: Task
    weights_sha256: str


def _digest(tensors: dict[str, Tensor]) -> str:
    return hashlib.sha256(safetensors.torch.save(tensors)).hexdigest()


def _packed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    # Copies, since safetensors refuses strided tensors and tied weights.
    layout = torch.contiguous_format
    return {prefix + name: tensor.detach().clone(memory_format=layout) for name, tensor in tensors.items()}


def _section(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def read_description(data: bytes) -> tuple[Description, dict[str, Tensor]]:
    """A checkpoint's description and tensors, checked for damage. This runs none of the policy's code."""
    try:
        tensors = safetensors.torch.load(data)
        description = Description.model_validate_json(tensors["description"].numpy().tobytes())
    except (safetensors.SafetensorError, KeyError, ValidationError) as error:
        raise InputError("the checkpoint is damaged, or was written by a newer fuzzy-rllib") from error
    if _digest(_section("policy.", tensors)) != description.weights_sha256:
        raise InputError("the checkpoint is damaged: its weights do not match their checksum")
    return description, tensors


@dataclass(frozen=True)
class Checkpoint:
    settings: PolicySettings
    task: Task
    policy: nn.Module
    extras: dict[str, Tensor] = field(default_factory=dict)
    """What training hands on beside the policy, such as states for a student to learn from."""

    @property
    def weights_sha256(self) -> str:
        return _digest(_packed("", self.policy.state_dict()))

    def to_bytes(self) -> bytes:
        description = Description(
            settings=self.settings.model_dump(mode="json"), task=self.task, weights_sha256=self.weights_sha256
        )
        text = torch.frombuffer(bytearray(description.model_dump_json(), "utf-8"), dtype=torch.uint8)
        tensors = _packed("policy.", self.policy.state_dict()) | _packed("extras.", self.extras)
        return safetensors.torch.save(tensors | {"description": text})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        description, tensors = read_description(data)
        settings = policy_settings(description.settings)
        policy = settings.outline(description.task)
        policy.load_state_dict(_section("policy.", tensors))
        return cls(settings, description.task, policy, _section("extras.", tensors))
