"""Compile a PyMC model's log density and gradient for nutpie, leaving every array's size open.

nutpie's own compiler fixes the sizes, and also compiles an initial point and an expansion, which costs seconds
for each new number of groups or columns. Here the sizes arrive at run time, in a header of 64-bit integers that
holds each array's address and shape. nutpie moves in standard units, value = centre + spread * position,
except that a long exponential tail is drawn in smoothly, so that one step size suits it and the bulk.

The fields of nutpie's CompiledPyMCModel are not public, which is why pyproject.toml pins its version.
"""

import inspect
import warnings
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import types
from nutpie.compile_pymc import CompiledPyMCModel, address_as_void_pointer
from pytensor.graph import graph_replace, rewrite_graph
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src

from bayeszoo.core.records import Array

_DOUBLES = types.CPointer(types.double)

# nutpie reads a positive status as a divergence.
_ENTRY_POINT = """
def entry(size, position, gradient, density, address):
    header = carray(address, {length}, np.int64)
    moved = np.empty((3, np.int64(size)))
    log_jacobian = move(carray(pointer(header[0]), moved.shape[1] * 4, np.float64), position, moved)
    try:
        value, slope = function({arguments})
    except Exception:
        return 1
    total = density[0] = value.item() + log_jacobian
    for i in range(moved.shape[1]):
        gradient[i] = moved[1, i] * slope[i] + moved[2, i]
        total += gradient[i]
    return 0 if np.isfinite(total) else 3
"""


@numba.njit(cache=True, nogil=True)
def _move(frame: Array, position: Any, moved: Array) -> float:
    """Fill in the values, their slopes and the slopes of the log Jacobian, and return that, up to a constant.

    `frame` holds each value's centre, spread, and the stretch of its lower and its upper tail.
    """
    log_jacobian = 0.0
    for i in range(moved.shape[1]):
        u = position[i]
        value, slope, bend = u, 1.0, 0.0
        for side in range(2):
            stretch, sign = frame[4 * i + 2 + side], 2.0 * side - 1
            if stretch > 0:
                t = sign * u - np.log1p(stretch)
                soft = max(t, 0.0) + np.log1p(np.exp(-abs(t)))
                step = np.exp(t - soft)
                value += sign * stretch * soft
                slope += stretch * step
                bend += sign * stretch * step * (1 - step)
        if slope != 1:
            log_jacobian += np.log(slope)
        spread = frame[4 * i + 1]
        moved[0, i], moved[1, i], moved[2, i] = frame[4 * i] + spread * value, spread * slope, bend / slope
    return log_jacobian


@numba.cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr), cache=True)
def _store_values(size: int, _: int, position: Any, stored: Any, address: Any) -> int:
    moved = np.empty((3, np.int64(size)))
    frame = address_as_void_pointer(numba.carray(address, 1, np.int64)[0])
    _move(numba.carray(frame, moved.shape[1] * 4, np.float64), position, moved)
    for i in range(moved.shape[1]):
        stored[i] = moved[0, i]
    return 0


@dataclass(frozen=True)
class Density:
    """A compiled log density, and the types of the data that it reads."""

    entry: Any
    dtypes: list[str]

    def bind(self, frame: Array, shapes: list[tuple[int, ...]], data: list[Array]) -> Any:
        """A model for `nutpie.sample` whose free variables have the given shapes. `frame` is (size, 4)."""
        arrays = [
            np.asarray(values, dtype, order="C") for values, dtype in zip(data, self.dtypes, strict=True)
        ]
        header, offset = [frame.ctypes.data], 0
        for shape in shapes:
            header += [offset, *shape]
            offset += 8 * int(np.prod(shape))
        for array in arrays:
            header += [array.ctypes.data, *array.shape]
        size = len(frame)
        return CompiledPyMCModel(
            compiled_logp_func=self.entry,
            compiled_expand_func=_store_values,
            initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-2, 2, size),
            user_data=np.array(header, dtype=np.int64),
            shared_data=[frame, *arrays],  # Keeps alive what the header points to.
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

    arguments, slot = [], 1
    for variable in [*values, *inputs]:
        base = "np.int64(moved.ctypes.data) + " if variable in values else ""
        shape = "".join(f"header[{slot + 1 + axis}], " for axis in range(variable.ndim))
        arguments.append(f"carray(pointer({base}header[{slot}]), ({shape}), np.{variable.dtype})")
        slot += 1 + variable.ndim
    scope = {
        "__name__": __name__,
        "np": np,
        "move": _move,
        "carray": numba.carray,
        "pointer": address_as_void_pointer,
        "function": function.vm.jit_fn,
    }
    source = _ENTRY_POINT.format(length=slot, arguments=", ".join(arguments))
    # Linking the graph into the entry point takes longer than a small fit, so that is cached on disk too.
    graph = CACHED_SRC_FUNCTIONS.get(function.vm.jit_fn.py_func)
    key = graph and sha256((graph + source + inspect.getsource(_move.py_func)).encode()).hexdigest()
    entry = compile_numba_function_src(source, "entry", scope, cache_key=key)
    cached = key is not None and pytensor.config.numba__cache
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function", numba.NumbaWarning)
        signature = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
        return Density(numba.cfunc(signature, cache=cached)(entry), [variable.dtype for variable in inputs])
