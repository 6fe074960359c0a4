"""ONNX for a policy without rules, by tracing its `Controller`."""

import logging
import warnings

import torch
from torch import Tensor, nn

from fuzzy_rllib.deploy.onnx_graph import ACTION, OBS, OPSET, OUTPUTS
from fuzzy_rllib.policies.controller import Controller


class _WithOutputs(nn.Module):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.controller.outputs(obs)
        if self.controller.precision == torch.float32:  # a user's policy may overflow on far inputs
            outputs = outputs.where(outputs == outputs, 0.0)
        return self.controller.action(outputs), outputs


def traced_onnx(controller: Controller, obs_dim: int) -> bytes:
    """`action` is the graph's only output, and the tensor before it keeps the name that `explain` looks for."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter warns of its own internals
        program = torch.onnx.export(
            _WithOutputs(controller).eval(),
            (torch.zeros(2, obs_dim),),
            input_names=[OBS],
            output_names=[ACTION, OUTPUTS],
            dynamic_shapes=({0: "N"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.graph.value_info.append(model.graph.output.pop())
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input):
        del part.metadata_props[:]  # stack traces, with the paths and the source of this machine
    return model.SerializeToString()
