"""Immutable records, each with the tag under which saved files know it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, dataclass_transform

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]

#: Draws by variable name. Exact draws are shaped (draw, ...) and sampled ones (chain, draw, ...).
type Draws = dict[str, Array]

RECORDS: dict[str, type] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def record[T](tag: str) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that can be saved. The tag and field names are part of the file format."""

    def register(cls: type[T]) -> type[T]:
        RECORDS[tag] = made = dataclass(frozen=True, eq=False)(cls)
        made.record_tag = tag  # type: ignore[attr-defined]
        return made

    return register


def read_only(array: Array) -> Array:
    """A contiguous view that cannot be written to. Numba compiles anew for each layout and each writability."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
