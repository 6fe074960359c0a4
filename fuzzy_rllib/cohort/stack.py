"""One module per seed, held and run as one."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from fuzzy_rllib.cohort.tracing import Traced

ALIGNMENT = 64
"""Parameters are padded to this many numbers: each starts on a cache line, and none is in a loop's tail."""

Loss = Callable[..., tuple[Tensor, Tensor]]
"""From one seed's module and a minibatch, to a number and the statistics to report beside it."""


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _padded(shape: torch.Size) -> int:
    return shape.numel() + -shape.numel() % ALIGNMENT


def _views(block: Tensor, shapes: dict[str, torch.Size]) -> dict[str, Tensor]:
    """Cut a block [seeds, n] into tensors [seeds, *shape]."""
    views, start = {}, 0
    for name, shape in shapes.items():
        columns = block[:, start : start + shape.numel()]
        start += _padded(shape)
        if name.endswith("weight") and len(shape) == 2:
            # A linear layer multiplies by its weight's transpose, and its gradient arrives in that order too.
            views[name] = columns.unflatten(1, shape[::-1]).mT
        else:
            views[name] = columns.view(len(block), *shape)
    return views


class _Caller(nn.Module):
    """Lets `functional_call` run any function of a module, not only its `forward`."""

    def __init__(self, member: nn.Module) -> None:
        super().__init__()
        self.member = member
        names = {id(tensor): name for name, tensor in _tensors(member).items()}
        # Not left to `tie_weights`, which fails to restore a submodule that goes by two names.
        self._places = {
            place: names[id(tensor)]
            for prefix, module in member.named_modules(prefix="member")
            for own in (module.named_parameters, module.named_buffers)
            for place, tensor in own(prefix, recurse=False, remove_duplicate=False)
        }

    def with_tensors(
        self, tensors: dict[str, Tensor], function: Callable[..., Any], *arguments: Tensor
    ) -> Any:
        placed = {place: tensors[name] for place, name in self._places.items()}
        return functional_call(self, placed, (function, *arguments), tie_weights=False)

    def forward(self, function: Callable[..., Any], *arguments: Tensor) -> Any:
        return function(self.member, *arguments)


class Stack(nn.Module):
    """Modules of one structure, with their tensors stacked along a leading axis of seeds.

    Trainable parameters live in `blocks` of shape [seeds, n], one for each name that `block_of` gives, so an
    optimiser step is one operation per block. Code that uses a stack is written for one seed, as
    `function(member, *arguments)`; it must be pure and may not branch on a tensor's value.
    """

    def __init__(
        self, members: Sequence[nn.Module], block_of: Callable[[str], str] = lambda name: "all"
    ) -> None:
        super().__init__()
        self.size = len(members)
        # In a tuple, to stay out of this module's state.
        self._callers = (_Caller(copy.deepcopy(members[0])),)
        self.blocks = nn.ParameterDict()
        self.tensors: dict[str, Tensor] = {}
        """Every parameter and buffer as [seeds, ...]. Change them in place only."""
        self.block_numbers: dict[str, int] = {}
        """For each trainable parameter, which of the blocks holds it."""

        trainable: dict[str, dict[str, torch.Size]] = {}
        for index, (name, tensor) in enumerate(_tensors(members[0]).items()):
            if tensor.requires_grad:
                trainable.setdefault(block_of(name), {})[name] = tensor.shape
            else:
                self.tensors[name] = tensor.new_empty(self.size, *tensor.shape)
                self.register_buffer(f"fixed_{index}", self.tensors[name])
        for number, (block_name, shapes) in enumerate(trainable.items()):
            block = nn.Parameter(torch.zeros(self.size, sum(map(_padded, shapes.values()))))
            block.grad = torch.zeros_like(block)
            self.blocks[block_name] = block
            self.block_numbers |= dict.fromkeys(shapes, number)
        self._shapes = list(trainable.values())
        self.tensors |= self.like_parameters([block.detach() for block in self.blocks.values()])
        for position, member in enumerate(members):
            self.load(position, member)

    @torch.no_grad()
    def load(self, position: int, member: nn.Module) -> None:
        """Put a module's values in one seed's place."""
        for name, tensor in _tensors(member).items():
            self.tensors[name][position] = tensor

    @torch.no_grad()
    def member(self, position: int, part: str = "") -> Any:
        """A copy of one seed's module as it is now; or of the submodule `part` alone, which is faster."""
        template = self._callers[0].member
        names = {id(tensor): name for name, tensor in _tensors(template).items()}
        original = template.get_submodule(part)
        duplicate = copy.deepcopy(original)
        for source, tensor in zip(_tensors(original).values(), _tensors(duplicate).values(), strict=True):
            tensor.copy_(self.tensors[names[id(source)]][position])
        return duplicate

    def finite(self) -> list[bool]:
        """Whether each seed's tensors are free of NaN and infinity."""
        finite = torch.ones(self.size, dtype=torch.bool)
        for tensor in self.tensors.values():
            finite &= tensor.isfinite().reshape(self.size, -1).all(1)
        return finite.tolist()

    def like_parameters(self, blocks: Sequence[Tensor]) -> dict[str, Tensor]:
        """Views [seeds, ...] of tensors that are laid out as the blocks are, by parameter."""
        cut = [_views(block, shapes) for block, shapes in zip(blocks, self._shapes, strict=True)]
        return {name: view for views in cut for name, view in views.items()}

    def map(self, function: Callable[..., Any]) -> Traced:
        """`function` for all seeds at once: its arguments and results gain a leading axis of seeds."""
        return self._traced(
            lambda tensors, *arguments: self._callers[0].with_tensors(tensors, function, *arguments)
        )

    def gradient(self, loss: Loss, max_norm: float) -> Callable[..., Tensor]:
        """A function that sets each block's `grad`, and returns the statistics that `loss` gives beside it.

        Each seed's gradient is scaled down to `max_norm` on its own.
        """
        traced = self._traced(self.gradient_of_one_seed(loss))
        blocks = [block.grad for block in self.blocks.values()]
        destinations = list(self.like_parameters(blocks).values())

        def backward(*arguments: Tensor) -> Tensor:
            statistics, *gradients = traced(*arguments)
            torch._foreach_copy_(destinations, gradients)
            _clip_rows(blocks, max_norm)
            return statistics

        return backward

    def gradient_of_one_seed(self, loss: Loss) -> Callable[..., tuple[Tensor, ...]]:
        """From one seed's tensors by name and its minibatch, to the statistics and each gradient."""

        def of_one_seed(tensors: dict[str, Tensor], *arguments: Tensor) -> tuple[Tensor, ...]:
            def of_parameters(parameters: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
                return self._callers[0].with_tensors(tensors | parameters, loss, *arguments)

            parameters = {name: tensors[name] for name in self.block_numbers}
            gradients, statistics = grad(of_parameters, has_aux=True)(parameters)
            return statistics, *gradients.values()

        return of_one_seed

    def _traced(self, of_one_seed: Callable[..., Any]) -> Traced:
        names = list(self.tensors)

        def flat(*values: Tensor) -> Any:
            return vmap(of_one_seed)(dict(zip(names, values, strict=False)), *values[len(names) :])

        return Traced(flat, list(self.tensors.values()))


def clip_factor(norm: Tensor, max_norm: float) -> Tensor:
    """What scales a gradient of this norm down to `max_norm`."""
    return (max_norm / (norm + 1e-6)).clamp(max=1.0)


def _clip_rows(blocks: list[Tensor], max_norm: float) -> None:
    norms = torch.stack([torch.linalg.vector_norm(block, dim=1) for block in blocks], dim=1)
    if norms.max().item() * len(blocks) + 1e-5 < 0.99 * max_norm:  # every factor would be 1; false for NaN
        return
    scale = clip_factor(torch.linalg.vector_norm(norms, dim=1, keepdim=True), max_norm)
    for block in blocks:
        block.mul_(scale)
