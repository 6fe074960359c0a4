"""A checkpoint as an RLModule, for `RLModule.from_checkpoint` and RLlib's own env runners."""

import logging
from typing import Any

from ray.rllib.core.columns import Columns
from torch import Tensor

from fuzzy_rllib.algorithms.modules import PolicyModule, spaces_of
from fuzzy_rllib.errors import InputError
from fuzzy_rllib.policies.checkpoint import Checkpoint, read_description

# Every RLModule warns that RLlib's own constructor call is deprecated.
logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)


class GreedyModule(PolicyModule):
    """Gives `actions` as RLlib's connectors expect them: an index, or values for which ±1 are the bounds."""

    def _forward(self, batch: dict[str, Tensor], **kwargs: Any) -> dict[str, Tensor]:
        return {Columns.ACTIONS: self.actuator.greedy(self.policy(batch[Columns.OBS]))}


def restore(data: bytes, policy_class: str | None = None) -> GreedyModule:
    """A class that the checkpoint names is imported only if the caller names it too."""
    name = read_description(data)[0].settings["name"]
    if ":" in name and name != policy_class:
        raise InputError(
            f"This RLModule has to import and run {name}. If that is your code, pass --policy-class {name}."
        )
    try:
        checkpoint = Checkpoint.from_bytes(data)
    except ImportError as error:
        raise InputError(f"Cannot import {name}: {error}. Put its folder on PYTHONPATH.") from error
    config = {"task": checkpoint.task.model_dump(), "policy": checkpoint.settings.model_dump()}
    module = GreedyModule(model_config=config, **spaces_of(checkpoint.task))
    module.policy.load_state_dict(checkpoint.policy.state_dict())
    return module
