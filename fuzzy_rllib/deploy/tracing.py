"""ONNX for a policy without rules, by tracing its `Controller`."""

import logging
import warnings
from typing import Any

import torch
from onnxscript import ir, opset18
from torch import Tensor, nn

from fuzzy_rllib.deploy.onnx_graph import ACTION, OBS, OPSET, OUTPUTS
from fuzzy_rllib.policies.controller import Controller
from fuzzy_rllib.policies.user import UserPolicy


class _WithOutputs(nn.Module):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.controller.outputs(obs)
        if isinstance(self.controller.policy, UserPolicy):  # in float32, far inputs can overflow
            outputs = outputs.masked_fill(outputs.isnan(), 0)
        return self.controller.action(outputs), outputs


def _exact_scalar(value: float, dtype: int = ir.DataType.FLOAT, **_placement: Any) -> Any:
    """The exporter's own translation rounds a Python number to float32, even on its way to float64."""
    return opset18.Constant(value=ir.tensor(value, ir.DataType(dtype)))  # type: ignore[arg-type]


def traced_onnx(controller: Controller, obs_dim: int) -> bytes:
    """`action` is the graph's only output, and the tensor before it keeps a name for `explain`."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter warns of its own internals
        program = torch.onnx.export(
            _WithOutputs(controller).eval(),
            (torch.zeros(2, obs_dim),),
            input_names=[OBS],
            output_names=[ACTION, OUTPUTS],
            dynamic_shapes=({0: "N"},),
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.scalar_tensor.default: _exact_scalar},
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.graph.value_info.append(model.graph.output.pop())
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input):
        del part.metadata_props[:]  # stack traces, with the paths and the source of this machine
    return model.SerializeToString()
