"""Checks on the values that users give to options."""

from collections.abc import Collection

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array

type Seed = int | np.random.Generator | np.random.RandomState | None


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


def seed_from(random_state: Seed) -> int:
    """One whole number from any form of `random_state`. A generator moves on by one draw."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        whole("random_state", random_state, least=0)
    return int(np.random.default_rng(random_state).integers(2**31 - 1))


def interval_levels(ci_prob: float) -> Array:
    """The two quantile levels of an equal-tailed interval."""
    if not 0 < numbers("ci_prob", ci_prob) < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, but it is {ci_prob!r}.")
    return np.array([1 - ci_prob, 1 + ci_prob]) / 2


def interval_columns(ci_prob: float) -> tuple[str, str]:
    """ArviZ's names for the two ends of that interval."""
    return f"eti{100 * ci_prob:g}_lb", f"eti{100 * ci_prob:g}_ub"


def is_flat(model: object) -> bool:
    """Whether a model's option `prior`, if it has one, is "flat"."""
    return isinstance(prior := getattr(model, "prior", None), str) and prior == "flat"


#: The most numbers in one array of statistics or parameters: 400 MB.
MAX_CELLS = 50_000_000


def require_cells(cells: int, what: str, advice: str) -> None:
    """Refuse an array past the limit, before it is allocated."""
    if cells > MAX_CELLS:
        raise InputError(f"{what} would need {cells:,} numbers, and the limit is {MAX_CELLS:,}. {advice}")
