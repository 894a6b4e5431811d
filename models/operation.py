"""A Numba kernel that gives a value and its gradient in one pass, as a PyTensor operation."""

import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayeszoo.core.records import Array


class KernelOp(Op):
    """Calling it gives a scalar, which can be differentiated once, in the first `parameters` inputs.

    A subclass names its `kernel`, which returns that scalar as an array and then its gradient in each of those
    inputs. `modules` are the others whose kernels that one calls.
    """

    __props__ = ()
    default_output = 0

    kernel: Callable[..., tuple[Array, ...]]
    parameters: int
    modules: tuple[ModuleType, ...]

    def make_node(self, *inputs: Any) -> Any:
        tensors = list(map(pt.as_tensor, inputs))
        return Apply(self, tensors, [pt.dscalar(), *(tensor.type() for tensor in tensors[: self.parameters])])

    def perform(self, node: Any, inputs: list[Array], outputs: list[Any]) -> None:
        for output, value in zip(outputs, self.kernel(*map(np.ascontiguousarray, inputs)), strict=True):
            output[0] = value

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[place < self.parameters] + [False] * self.parameters for place in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        slopes = [cotangents[0] * slope for slope in outputs[1:]]
        return slopes + [disconnected_type() for _ in inputs[self.parameters :]]


@register_funcify_default_op_cache_key(KernelOp)
def _compiled(op: KernelOp, **_: Any) -> tuple[Any, int]:
    kernel = op.kernel

    @numba_njit
    def evaluate(*inputs: Array) -> tuple[Array, ...]:
        return kernel(*inputs)

    # PyTensor's disk cache holds a copy of the kernels, so its key has to follow their source.
    files = [inspect.getfile(type(op)), *map(inspect.getfile, op.modules)]
    return evaluate, zlib.crc32(b"".join(Path(file).read_bytes() for file in files))
