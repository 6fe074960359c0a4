"""A `RuleSystem` as an ONNX graph: float32 in and out, float64 inside.

For one observation, onnxruntime's time goes with the number of nodes and with broadcasting, so both are few.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from fuzzy_rllib.deploy.rule_system import MIN_MEMBERSHIP, TIE_BREAK, Network, RuleGroup, RuleSystem
from fuzzy_rllib.envs.task import DiscreteActions

OBS, ACTION, OUTPUTS = "obs", "action", "outputs"
OPSET = 18
_SMALL_MATRIX = 2048
"""Up to this size, one product with a matrix that is mostly zeros beats the nodes that it replaces."""


class _Graph:
    """`graph.Add(x, array)` appends a node and gives the name of its result; arrays become constants."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []

    def __getattr__(self, operator: str) -> Any:
        def append(*inputs: Any, results: int = 1, **attributes: Any) -> str:
            names = [f"{operator}_{len(self.nodes)}_{index}" for index in range(results)]
            self.nodes.append(helper.make_node(operator, [*map(self._named, inputs)], names, **attributes))
            return names[-1]

        return append

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.array(value), f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def rules_onnx(system: RuleSystem) -> bytes:
    graph = _Graph()
    signals, width = graph.Cast(OBS, to=TensorProto.DOUBLE), system.obs_dim
    if system.network:
        signals, width = _features(graph, system.network, signals), len(system.network.layers[-1].biases)
    outputs = []
    for group in system.groups:
        x = _variables(graph, group, signals, width)
        outputs.append(
            _rated(graph, group, x, system.nearest)
            if system.nearest
            else _blended(graph, group, x, system.shape)
        )
    _act(graph, system, outputs)
    graph.nodes[-1].output[0] = ACTION

    if isinstance(system.actions, DiscreteActions):
        action = helper.make_tensor_value_info(ACTION, TensorProto.INT64, ["N"])
    else:
        action = helper.make_tensor_value_info(ACTION, TensorProto.FLOAT, ["N", len(system.actions.low)])
    obs = helper.make_tensor_value_info(OBS, TensorProto.FLOAT, ["N", system.obs_dim])
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "policy", [obs], [action], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="fuzzy-rllib",
    ).SerializeToString()


def _clip(graph: _Graph, x: str, limits: Any) -> str:
    low, high = np.transpose(limits)
    return graph.Min(graph.Max(x, low), high)


def _features(graph: _Graph, network: Network, obs: str) -> str:
    x = _clip(graph, obs, network.limits)
    for layer in network.layers:
        x = graph.Gemm(x, np.transpose(layer.weights), layer.biases)
        x = graph.Relu(x) if layer.relu else x
    return x


def _variables(graph: _Graph, group: RuleGroup, signals: str, width: int) -> str:
    """[N, measured variables]."""
    variables = group.measured()
    sources = [variable.source for variable in variables]
    x = signals if sources == list(range(width)) else graph.Gather(signals, sources, axis=1)
    return _clip(graph, x, [variable.limits for variable in variables]) if variables[0].limits else x


def _blended(graph: _Graph, group: RuleGroup, x: str, shape: str) -> str:
    """[N, outputs]."""
    consequents = group.consequents()
    rules, outputs, terms = consequents.shape
    if rules == 1:
        slopes = consequents[0, :, 1:].T if terms > 1 else np.zeros((len(group.variables), outputs))
        return graph.Gemm(x, slopes, consequents[0, :, 0])

    conditions, factor = _log_conditions(graph, group, x, shape)
    if terms > 1 and rules**2 * outputs * terms <= _SMALL_MATRIX:
        # Firing is repeated for each output, which saves a node; the softmax then gives 1 / outputs of it.
        sums = np.tile(np.eye(rules), (len(group.variables), 1)).repeat(outputs, axis=1)
        firing = graph.Softmax(graph.MatMul(conditions, factor * sums))  # [N, rules x outputs]
        flat = consequents.reshape(-1, terms)
        shares = graph.Mul(firing, graph.Gemm(x, flat[:, 1:].T, flat[:, 0]))
        return _block_sums(graph, shares, outputs, rules, factor=outputs)

    firing = graph.Softmax(_block_sums(graph, conditions, rules, len(group.variables), factor))
    blended = graph.MatMul(firing, consequents.swapaxes(1, 2).reshape(rules, -1))  # [N, terms x outputs]
    if terms == 1:
        return blended
    one_and_x = np.eye(terms).repeat(outputs, axis=1)
    return _block_sums(graph, graph.Mul(blended, graph.Gemm(x, one_and_x[1:], one_and_x[0])), outputs, terms)


def _log_conditions(graph: _Graph, group: RuleGroup, x: str, shape: str) -> tuple[str, float]:
    """[N, variables x rules], and the factor that makes these the logarithms of the memberships."""
    centres, widths = (table.T for table in group.premises())
    variables, rules = centres.shape
    if shape == "triangular":
        x = _clip(graph, x, [variable.range for variable in group.variables])
    if rules * variables**2 <= _SMALL_MATRIX:
        distance = graph.Gemm(
            x, np.eye(variables).repeat(rules, axis=1) / widths.ravel(), -(centres / widths).ravel()
        )
    else:
        distance = graph.Flatten(graph.Div(graph.Sub(graph.Unsqueeze(x, [2]), centres), widths))
    if shape == "gaussian":
        return graph.Mul(distance, distance), -0.5
    membership = graph.Max(graph.Sub(1.0, graph.Abs(distance)), MIN_MEMBERSHIP)
    return graph.Log(membership), 1.0


def _block_sums(graph: _Graph, x: str, blocks: int, size: int, factor: float = 1.0) -> str:
    """[N, size x blocks] -> [N, blocks]."""
    if blocks**2 * size <= _SMALL_MATRIX:
        return graph.MatMul(x, factor * np.tile(np.eye(blocks), (size, 1)))
    sums = graph.ReduceSum(graph.Reshape(x, [-1, size, blocks]), [1], keepdims=0)
    return sums if factor == 1 else graph.Mul(sums, factor)


def _rated(graph: _Graph, group: RuleGroup, x: str, nearest: int) -> str:
    """Each choice's score from its nearest rules, [N, choices]."""
    centres, widths = group.premises()
    rules, variables = centres.shape
    nearest = min(nearest, rules)
    choices = np.zeros((len(group.choices), 1, variables))
    choices[:, 0, -1] = group.choices
    z = graph.Add(graph.Unsqueeze(graph.MatMul(x, np.eye(variables - 1, variables)), [1, 2]), choices)
    gaps = graph.Div(graph.Sub(z, centres), widths)  # [N, choices, rules, variables]
    distance = graph.Sqrt(graph.ReduceSumSquare(gaps, [3], keepdims=0))
    near = graph.TopK(graph.Add(distance, TIE_BREAK * np.arange(rules)), [nearest], largest=0, results=2)

    gaps = graph.GatherND(gaps, graph.Unsqueeze(near, [3]), batch_dims=2)  # [N, choices, nearest, variables]
    strength = graph.ReduceProd(graph.Relu(graph.Sub(1.0, graph.Abs(gaps))), [3], keepdims=0)
    total = graph.ReduceSum(strength, [2])
    firing = graph.Where(graph.Greater(total, 0.0), graph.Div(strength, total), np.eye(1, nearest)[0])
    consequents = group.consequents()[:, 0]
    sloped = graph.ReduceSum(graph.Mul(graph.Gather(consequents[:, 1:], near), z), [3], keepdims=0)
    values = graph.Add(graph.Gather(consequents[:, 0], near), sloped)
    return graph.ReduceSum(graph.Mul(firing, values), [2], keepdims=0)


def _act(graph: _Graph, system: RuleSystem, outputs: list[str]) -> None:
    actions = system.actions
    if system.readout == "levels":
        outputs = [
            graph.Gather(group.choices, graph.ArgMax(scores, axis=1))
            for group, scores in zip(system.groups, outputs, strict=True)
        ]
    joined = graph.Concat(*outputs, axis=1) if len(outputs) > 1 else outputs[0]
    if not isinstance(actions, DiscreteActions):
        graph.Cast(_clip(graph, joined, np.transpose([actions.low, actions.high])), to=TensorProto.FLOAT)
        return
    if system.readout == "nearest_value":
        values = np.array(actions.values)
        joined = graph.Gemm(joined, values[None], -(values**2) / 2)
    index = graph.ArgMax(joined, axis=1, keepdims=0)
    if actions.start:
        graph.Add(index, actions.start)
