"""Turns a function of one seed's tensors into a shared library, by AOTInductor, and keeps it on disk.

A library is named by a digest of the traced operations. So it serves every seed, cohort and sweep that
computes the same thing, and loading it imports none of the compiler.
"""

import hashlib
import os
import platform
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import pad

from fuzzy_rllib.cohort.kernels import CACHE_LINE
from fuzzy_rllib.cohort.toolchain import COMPILER_FLAG, cache_folder, obstacle

aten = torch.ops.aten

Compiled = Callable[[list[Tensor]], Tensor]

_OPTIONS = {
    # With one candidate for each matrix product, no timing decides how the results round.
    "max_autotune_gemm": True,
    "max_autotune_gemm_backends": "CPP",
    "epilogue_fusion": False,  # Inductor fails on a padded product whose result is read twice
    "cpp.march": f"native {COMPILER_FLAG}",  # the only option that reaches the command line
    "cpp.threads": 1,
    "cpp.enable_floating_point_contract_flag": "off",  # or rounding would depend on the compiler's version
    "cpp.enable_unsafe_math_opt_flag": False,
    "cpp.vec_isa_ok": True,  # spares a trial compilation for each instruction set
    "aot_inductor.allow_stack_allocation": True,
    "compile_threads": 1,
    "aot_inductor.enable_line_tables": False,
    # Inductor would keep these in a folder of /tmp that anybody can create first.
    "aot_inductor.precompile_headers": False,
    "cpp_cache_precompile_headers": False,
}

_STACK_BYTES = 2**20
"""Intermediate results lie on the stack if they fit in this, half of the least that a thread gets."""


class CannotCompile(RuntimeError):
    """Uncompiled results round differently, so falling back on them would record another run's weights."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"this run is compiled, but on {platform.node()} {reason}. "
            "Or set `compile: false`, which trains the compiled variants anew."
        )


def _mm(left: Tensor, right: Tensor) -> Tensor:
    """Inductor generates its own product only for batches of row-major matrices, fastest in whole tiles."""
    columns = right.shape[1]
    if columns < CACHE_LINE <= len(left) and not left.is_contiguous():
        return _mm(right.T, left.T).T  # which transposes the small matrix and not the large one
    padded = pad(right, (0, -columns % (CACHE_LINE if columns <= CACHE_LINE else 2 * CACHE_LINE)))
    return torch.bmm(left.contiguous()[None], padded.contiguous()[None])[0, :, :columns].contiguous()


def _addmm(bias: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return beta * bias + alpha * _mm(left, right)


def _bmm(left: Tensor, right: Tensor) -> Any:
    return NotImplemented if left.is_contiguous() else torch.bmm(left.contiguous(), right)


_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    aten.mm.default: _mm,
    aten.addmm.default: _addmm,
    aten.bmm.default: _bmm,
    aten.tanh.default: lambda x: 1 - 2 / ((2 * x).exp() + 1),  # within 2e-7, and three times as fast
}


def compiled(function: Callable[..., Tensor], examples: Sequence[Tensor]) -> Compiled:
    """`function(*tensors)`, for a list of tensors with the shapes, strides and types of the examples.

    It may change its arguments in place; the examples are left as they are.
    """
    examples = [example.clone() for example in examples]
    graph = make_fx(lambda *tensors: (function(*tensors),), decomposition_table=_REPLACEMENTS)(*examples)
    library = _library(graph, examples)
    run = torch._C._aoti.AOTIModelContainerRunnerCpu(str(library), 1).run
    return lambda tensors: run(tensors)[0].clone()  # the library overwrites its result in the next call


def _library(graph: fx.GraphModule, examples: Sequence[Tensor]) -> Path:
    library = cache_folder() / f"{_digest(graph, examples)}.so"
    if not os.path.exists(library):  # noqa: PTH110 - `Path.exists` raises for a folder that may not be read
        if reason := obstacle():
            raise CannotCompile(reason)
        library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(library.with_suffix(".lock")):
            if not library.exists():  # or another worker built it while this one waited
                _build(graph, examples, library)
    return library


def _digest(graph: fx.GraphModule, examples: Sequence[Tensor]) -> str:
    layouts = [(example.dtype, example.shape, example.stride()) for example in examples]
    constants = [(value.dtype, value.tolist()) for value in graph.buffers()]
    instructions = sorted(name for name, present in torch.cpu.get_capabilities().items() if present is True)
    machine = (torch.__version__, torch.backends.cpu.get_cpu_capability(), instructions, platform.libc_ver())
    return hashlib.sha256(repr((graph.code, layouts, constants, _OPTIONS, machine)).encode()).hexdigest()[:32]


def _build(graph: fx.GraphModule, examples: Sequence[Tensor], library: Path) -> None:
    from unittest import mock

    from torch._inductor import aot_compile
    from torch._inductor.codegen import cpp_wrapper_cpu_array_ref as wrapper
    from torch._inductor.utils import fresh_cache

    for node in graph.graph.nodes:
        node.meta.clear()  # Inductor refuses the stand-in tensors that tracing left there
    with (
        fresh_cache(),
        mock.patch.object(wrapper, "MAX_STACK_ALLOCATION_SIZE", _STACK_BYTES),
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),  # Inductor uses deprecated parts of torch
    ):
        try:
            built = Path(str(aot_compile(graph, tuple(examples), options=dict(_OPTIONS))))
        except Exception as error:
            raise CannotCompile(f"compiling failed ({str(error).strip().splitlines()[0]})") from error
        with library.with_suffix(".partial").open("wb") as partial:
            partial.write(built.read_bytes())
            partial.flush()
            os.fsync(partial.fileno())
    Path(partial.name).replace(library)
