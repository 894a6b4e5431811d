"""Checks on the values that users give to options."""

from collections.abc import Collection

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array


def numbers(name: str, value: object, shape: tuple[int, ...] = ()) -> Array:
    """Finite floats, broadcast to a shape."""
    try:
        array = np.broadcast_to(np.asarray(value, dtype=float), shape).copy()
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or fit the shape {shape}, but it is {value!r}.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but it is {value!r}.")
    return array


def positive(name: str, value: object, shape: tuple[int, ...] = ()) -> Array:
    """Finite floats above zero, broadcast to a shape."""
    array = numbers(name, value, shape)
    if np.any(array <= 0):
        raise InputError(f"{name} must be above 0, but it is {value!r}.")
    return array


def whole(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, but it is {value!r}.")
    return int(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, but it is {value!r}.")
    return value


#: The most numbers in one array of statistics or parameters: 400 MB.
MAX_CELLS = 50_000_000


def require_cells(cells: int, what: str, advice: str) -> None:
    """Refuse an array past the limit, before it is allocated."""
    if cells > MAX_CELLS:
        raise InputError(f"{what} would need {cells:,} numbers, and the limit is {MAX_CELLS:,}. {advice}")
