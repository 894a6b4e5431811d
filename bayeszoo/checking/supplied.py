"""Bring another sampler's draws into a model's own names, axes and label order."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.trace import Trace
from bayeszoo.estimators.inputs import as_label
from bayeszoo.estimators.labels import positions
from bayeszoo.estimators.layout import Layout


def open_draws(path: str | os.PathLike[str]) -> Mapping[str, Any]:
    """The groups of a netCDF file, by name."""
    try:
        return xr.load_datatree(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as netCDF. Save the draws with idata.to_netcdf(path)."
        ) from error


def _arranged(name: str, given: Any, layout: Layout) -> Array:
    dims, shape = layout.variables[name], layout.shape(name)
    if isinstance(given, xr.DataArray) and {"chain", "draw"} <= set(given.dims):
        given = given.transpose("chain", "draw", *(dims if set(dims) <= set(given.dims) else ()), ...)
        for theirs, ours in zip(given.dims[2:], dims, strict=False) if given.shape[2:] == shape else ():
            wanted, found = (
                tuple(str(as_label(label)) for label in labels)
                for labels in (layout.labels_of(ours), given[theirs].to_index())
            )
            if set(wanted) == set(found):
                given = given.isel({theirs: positions(wanted, found)})
            elif given[theirs].dtype.kind not in "iu":
                raise InputError(
                    f"In idata, {name} has the labels {listing(found)}, but the data has {listing(wanted)}."
                )
    try:
        values = np.asarray(given)
    except ValueError as error:
        raise InputError(f"In idata, the chains of {name} must have the same length.") from error
    long = [[size for size in sizes if size != 1] for sizes in (values.shape[2:], shape)]
    if values.ndim < 2 or long[0] != long[1] or values.dtype.kind not in "biuf" or not values.size:
        raise InputError(
            f"In idata, {name} has the shape {values.shape}, but it needs numbers shaped {('chain', 'draw', *shape)}."
        )
    return values.reshape(values.shape[:2] + shape)


def _distinct_chains(draws: Draws) -> list[int]:
    """Chains that were run from one seed are copies, and must count once."""
    kept: list[int] = []
    for k in range(len(next(iter(draws.values())))):
        if not any(all(np.array_equal(values[k], values[j]) for values in draws.values()) for j in kept):
            kept.append(k)
    return kept


def supplied_trace(idata: Any, layout: Layout, names: Mapping[str, str] | None = None) -> Trace:
    """`idata` is a DataTree, a Dataset, a dict of (chain, draw, ...) arrays, or the path of a netCDF file.

    `names` maps the model's variable names to those in `idata`.
    """
    tree: Any = open_draws(idata) if isinstance(idata, str | os.PathLike) else idata
    if not isinstance(tree, Mapping):
        raise InputError(
            f"idata must be a DataTree, a Dataset, a dict of arrays or a path, not a {type(idata).__name__}."
        )
    if not isinstance(names, Mapping | None):
        raise InputError(
            f"names must map the model's variables to yours, as in {{'p': 'theta'}}, not be {names!r}."
        )
    posterior, names = tree.get("posterior", tree), dict(names or {})
    if unknown := names.keys() - layout.variables.keys():
        raise InputError(
            f"names maps the model's variables ({listing(layout.variables)}) to yours, but has {listing(unknown)}."
        )
    draws = {}
    for name in layout.variables:
        if (theirs := names.get(name, name)) not in posterior:
            raise InputError(
                f"idata has no variable {theirs!r}, only {listing(list(posterior))}. "
                f"Say which one it is with names={{{name!r}: ...}}."
            )
        draws[name] = _arranged(name, posterior[theirs], layout)
    if len({values.shape[:2] for values in draws.values()}) > 1:
        raise InputError("In idata, the variables must have the same numbers of chains and draws.")
    stats = tree.get("sample_stats", {})
    kept = _distinct_chains(draws)
    return Trace(
        {name: values[kept] for name, values in draws.items()},
        {"diverging": np.asarray(stats["diverging"])[kept]} if "diverging" in stats else {},
    )
