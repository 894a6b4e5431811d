"""Compile a PyMC model's log density and gradient for nutpie, leaving every array's size open.

nutpie's own compiler fixes the sizes, and also compiles an initial point and an expansion, which costs seconds
for each new number of groups or columns. Here the sizes arrive at run time, in a header of 64-bit integers that
holds each array's address and shape. nutpie moves in standard units: value = centre + spread * position.

The fields of nutpie's CompiledPyMCModel are not public, which is why pyproject.toml pins its version.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import types
from nutpie.compile_pymc import CompiledPyMCModel, address_as_void_pointer
from pytensor.graph import graph_replace, rewrite_graph

from bayeszoo.core.records import Array

_DOUBLES = types.CPointer(types.double)

# nutpie reads a positive status as a divergence.
_ENTRY_POINT = """
def entry(size, position, gradient, density, address):
    header = carray(address, {length}, np.int64)
    centre = carray(pointer(header[0]), size, np.float64)
    spread = carray(pointer(header[1]), size, np.float64)
    x = np.empty(size)
    for i in range(size):
        x[i] = centre[i] + spread[i] * position[i]
    try:
        value, slope = function({arguments})
    except Exception:
        return 1
    total = density[0] = value.item()
    for i in range(size):
        gradient[i] = spread[i] * slope[i]
        total += gradient[i] + 0.0 * x[i]  # This use keeps x alive during the call.
    return 0 if np.isfinite(total) else 3
"""


@numba.cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr), cache=True)
def _store_position(size: int, _: int, position: Any, stored: Any, address: Any) -> int:
    for i in range(size):
        stored[i] = position[i]
    return 0


@dataclass(frozen=True)
class Density:
    """A compiled log density, and the types of the data that it reads."""

    entry: Any
    dtypes: list[str]

    def bind(self, centre: Array, spread: Array, shapes: list[tuple[int, ...]], data: list[Array]) -> Any:
        """A model for `nutpie.sample` whose free variables have the given shapes."""
        arrays = [
            np.asarray(values, dtype, order="C") for values, dtype in zip(data, self.dtypes, strict=True)
        ]
        header, offset = [centre.ctypes.data, spread.ctypes.data], 0
        for shape in shapes:
            header += [offset, *shape]
            offset += 8 * int(np.prod(shape))
        for array in arrays:
            header += [array.ctypes.data, *array.shape]
        size = centre.size
        return CompiledPyMCModel(
            compiled_logp_func=self.entry,
            compiled_expand_func=_store_position,
            initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-2, 2, size),
            user_data=np.array(header, dtype=np.int64),
            shared_data=[centre, spread, *arrays],  # Keeps alive what the header points to.
            shared_var_keys={},
            n_expanded=size,
            shape_info=(["position"], [slice(0, size)], [(size,)]),
            logp_func=None,
            expand_func=None,
            dims={},
            _n_dim=size,
            _shapes={"position": (size,)},
            _coords={},
        )


def compile_density(model: pm.Model, free: list[str], data: list[str]) -> Density:
    """Compile the model as a function of the named free variables' unconstrained values and named data."""
    values = [model.rvs_to_values[model[name]] for name in free]
    inputs = [model[name].type(name) for name in data]
    logp = graph_replace(model.logp(), {model[v.name]: v for v in inputs}, strict=False)
    logp = rewrite_graph(logp, include=["canonicalize", "stabilize", "local_remove_check_parameter"])
    gradient = pt.concatenate([part.ravel() for part in pt.grad(logp, values)])
    # Inputs are not marked mutable, so the function leaves the data that the chains share alone.
    function = pm.compile([*values, *inputs], [logp, gradient], mode="NUMBA", on_unused_input="ignore")

    arguments, slot = [], 2
    for variable in [*values, *inputs]:
        base = "np.int64(x.ctypes.data) + " if variable in values else ""
        shape = "".join(f"header[{slot + 1 + axis}], " for axis in range(variable.ndim))
        arguments.append(f"carray(pointer({base}header[{slot}]), ({shape}), np.{variable.dtype})")
        slot += 1 + variable.ndim
    scope = {
        "np": np,
        "carray": numba.carray,
        "pointer": address_as_void_pointer,
        "function": function.vm.jit_fn,
    }
    exec(_ENTRY_POINT.format(length=slot, arguments=", ".join(arguments)), scope)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function", numba.NumbaWarning)
        signature = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
        return Density(numba.cfunc(signature)(scope["entry"]), [variable.dtype for variable in inputs])
