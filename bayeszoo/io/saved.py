"""The saved-model file: one netCDF file, described in docs/files.md."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.core.errors import InputError
from bayeszoo.io.atomic import PathLike, write_atomically
from bayeszoo.io.codec import Decoder, Encoder
from bayeszoo.registry import CONCEPTS, concept_of

FORMAT_VERSION = 1
#: Each netCDF variable takes 10 ms to write or read, so the draws of more than these join the other arrays.
MAX_NAMED_VARIABLES = 16


def _options_and_state(model: Any) -> list[dict[str, Any]]:
    options = model.get_params(deep=False)
    state = {
        name: value
        for name, value in model.__getstate__().items()
        if name not in options and not name.startswith(("_sklearn", "_metadata"))
    }
    if isinstance(options["random_state"], np.random.Generator | np.random.RandomState):
        options["random_state"] = None
    return [options, state]


def write(path: PathLike, model: Any, posterior: xr.Dataset | None) -> None:
    """Save an estimator. A sampled fit's draws go once, into the group "posterior", where ArviZ finds them."""
    encoder = Encoder({str(name): draws.data for name, draws in (posterior or {}).items()})
    text = json.dumps(encoder.encode(_options_and_state(model))).encode()
    arrays = {"json": np.frombuffer(text, np.uint8), **encoder.pools()}
    groups = {"bayeszoo": xr.Dataset({name: (f"{name}_index", array) for name, array in arrays.items()})}
    if posterior is not None:
        # netCDF has no mixed or boolean coordinates. The labels' own types are in the state.
        labels = {
            name: [str(x) for x in index]
            for name, index in posterior.indexes.items()
            if index.dtype.kind not in "if"
        }
        groups["posterior"] = posterior.assign_coords(labels)
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {
        "bayeszoo_format": FORMAT_VERSION,
        "bayeszoo_version": version("bayeszoo"),
        "model": concept_of(model).name,
    }
    checksums = {
        f"/{group}": {name: {"fletcher32": True} for name, values in content.items() if values.size}
        for group, content in groups.items()
    }
    write_atomically(path, tree.to_netcdf(engine="h5netcdf", encoding=checksums))


def read(path: PathLike) -> Any:
    """The estimator in a file."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_datatree(file, engine="h5netcdf", phony_dims="access") as tree:
            found, concept = tree.attrs["bayeszoo_format"], tree.attrs["model"]
            if found > FORMAT_VERSION or concept not in CONCEPTS:
                raise InputError(
                    f"{path} was saved by a newer bayeszoo ({tree.attrs['bayeszoo_version']}, format {found}, "
                    f"model {concept}). This one reads formats up to {FORMAT_VERSION}: upgrade it."
                )
            named, pools = (
                {str(name): values.to_numpy() for name, values in tree[group].data_vars.items()}
                if group in tree
                else {}
                for group in ("posterior", "bayeszoo")
            )
        cls = CONCEPTS[concept].load()  # Importing it registers the records that the state holds.
        options, state = Decoder(named, pools).decode(json.loads(pools["json"].tobytes()))
        model = cls(**options)
        vars(model).update(state)
    except (InputError, PermissionError):
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a saved bayeszoo model, or it is damaged or cut short.") from error
    return model
