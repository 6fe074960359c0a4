"""Records a function of stacked tensors once, as a flat list of torch operations.

On tiny networks, `vmap`, autograd and `nn.Module` cost several times the arithmetic. Replaying the record
skips all three.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx

from fuzzy_rllib.cohort.kernels import REPLACEMENTS

aten = torch.ops.aten


def _relu_backward_(gradient: Tensor, output: Tensor, threshold: float) -> Tensor:
    return aten.threshold_backward.grad_input(gradient, output, threshold, grad_input=gradient)


_IN_PLACE: dict[Any, Callable[..., Tensor]] = {
    aten.add.Tensor: aten.add_.Tensor,
    aten.mul.Tensor: aten.mul_.Tensor,
    aten.relu.default: aten.relu_.default,
    aten.threshold_backward.default: _relu_backward_,
}
_OWN_THEIR_RESULT = {aten.bmm.default, *_IN_PLACE, *_IN_PLACE.values()}
_ALSO_METHODS = {
    *("add", "add_", "sub", "mul", "mul_", "div", "neg", "exp", "tanh", "relu", "relu_", "clamp", "minimum"),
    *("bmm", "sum", "mean", "amax", "argmax", "gather", "clone", "eq", "ge", "gt", "le", "lt"),
    *("view", "expand", "transpose", "permute", "squeeze", "unsqueeze", "select"),
}
"""The common operations for which a tensor has a method with the same arguments."""


def _is_view(node: fx.Node) -> bool:
    returns_tensor = node.op == "call_function" and isinstance(node.meta.get("val"), Tensor)
    return returns_tensor and (
        getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default
    )


def _layout(node: fx.Node) -> tuple[Any, ...]:
    value = node.meta["val"]
    return value.dtype, value.shape, value.stride(), value.storage_offset()


def _drop_unit_factors(graph: fx.Graph) -> None:
    """Under vmap, a linear layer multiplies its bias by 1."""
    for node in graph.find_nodes(op="call_function", target=aten.mul.Scalar):
        source = node.all_input_nodes[0]
        if node.args[1] == 1 and node.meta["val"].dtype == source.meta["val"].dtype:
            node.replace_all_uses_with(source)
            graph.erase_node(node)


def _drop_idle_views(graph: fx.Graph, state: Sequence[Tensor]) -> list[Tensor]:
    """Drop the views that change nothing, and take views of the state once, as further arguments.

    Those share the state's memory, so they follow its changes. About half of a vmapped graph is such views.
    """
    arguments = graph.find_nodes(op="placeholder")
    bound = dict(zip(arguments, state, strict=False))
    for node in [node for node in graph.nodes if _is_view(node)]:
        source = node.all_input_nodes[0]
        if source in bound:
            with graph.inserting_before(arguments[len(state)]):
                replacement = graph.placeholder(f"{node.name}_of_state")
            bound[replacement] = node.target(bound[source], *node.args[1:], **node.kwargs)
        elif _layout(node) == _layout(source):
            replacement = source
        else:
            continue
        node.replace_all_uses_with(replacement)
        graph.erase_node(node)
    return list(bound.values())


def _overwrite_spent_results(graph: fx.Graph) -> None:
    """Compute in place on a result that nothing else reads, which is still in the cache."""
    for node in graph.nodes:
        if node.target not in _IN_PLACE or node.kwargs:
            continue
        commutes = node.target in (aten.add.Tensor, aten.mul.Tensor)
        for operand, *others in (node.args, node.args[::-1]) if commutes else (node.args,):
            owned = isinstance(operand, fx.Node) and operand.target in _OWN_THEIR_RESULT
            if owned and len(operand.users) == 1 and _layout(operand) == _layout(node):
                node.target, node.args = _IN_PLACE[node.target], (operand, *others)
                break


def _call_as_methods(graph: fx.Graph) -> None:
    """A method reaches the same kernel as `torch.ops` does, in half the time."""
    for node in graph.nodes:
        name = getattr(node.target, "_opname", None)
        if name in _ALSO_METHODS and node.target.namespace == "aten" and isinstance(node.args[0], fx.Node):
            node.op, node.target = "call_method", name


class Traced:
    """`function(*state, *arguments)`, recorded on the first call with each set of argument shapes.

    The function must be pure and return a tensor or a tuple of them. `state` may be changed in place between
    calls.
    """

    def __init__(self, function: Callable[..., Any], state: Sequence[Tensor]) -> None:
        self._function = function
        self._state = state
        self._records: dict[tuple[torch.Size, ...], tuple[Callable[..., Any], list[Tensor]]] = {}

    def __call__(self, *arguments: Tensor) -> Any:
        # Fresh copies have the layout and alignment that the record was made for.
        inputs = [argument.clone(memory_format=torch.contiguous_format) for argument in arguments]
        shapes = tuple([argument.shape for argument in inputs])
        if shapes not in self._records:
            self._records[shapes] = self._record(inputs)
        replay, state = self._records[shapes]
        with torch.inference_mode():
            return replay(*state, *inputs)

    def _record(self, inputs: list[Tensor]) -> tuple[Callable[..., Any], list[Tensor]]:
        recorded = make_fx(self._function, decomposition_table=REPLACEMENTS)(*self._state, *inputs)
        recorded.graph.eliminate_dead_code()
        _drop_unit_factors(recorded.graph)
        state = _drop_idle_views(recorded.graph, self._state)
        _overwrite_spent_results(recorded.graph)
        _call_as_methods(recorded.graph)
        recorded.recompile()
        return recorded.forward, state
