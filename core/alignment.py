"""Give exchangeable components (of a mixture, or topics) the same labels in every draw and chain.

An *order* lists, for each label, which of a draw's components takes it: `components[order]` is aligned.
Matching is optimal, never a sort on one coordinate, which fails when components tie on that coordinate.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks

_ROUNDS = 20
_COSTS_AT_ONCE = 2**20


def match(cost: Array) -> Array:
    """The cheapest orders (..., K), where `cost[..., j, k]` is the price of giving label j to component k."""
    tables = cost.reshape(-1, *cost.shape[-2:])
    orders = tables.argmin(axis=-1)
    # Where every label prefers a different component, that choice is already optimal.
    contested = (np.diff(np.sort(orders, axis=-1), axis=-1) == 0).any(axis=-1)
    for index in np.flatnonzero(contested):
        orders[index] = linear_sum_assignment(tables[index])[1]
    return orders.reshape(cost.shape[:-1])


def match_to(template: Array, features: Array) -> Array:
    """The orders (..., K) that bring features (..., K, F) nearest a template (K, F), by least squares."""
    draws = features.reshape(-1, *template.shape)
    size = max(1, _COSTS_AT_ONCE // len(template) ** 2)
    # The squared norms sum to the same under every order, so only the inner products count.
    orders = [match(-template @ draws[part].swapaxes(-1, -2)) for part in blocks(len(draws), size)]
    return np.concatenate(orders).reshape(features.shape[:-1])


def align(features: Array, template: Array | None = None) -> Array:
    """The orders (..., K) that make all draws of features (..., K, F), such as (chain, draw, K, F), alike.

    Alternates matching each draw to a template with averaging the matched draws, starting from
    `template` (K, F) or the last draw. Use bounded features, such as square roots of probabilities
    (Hellinger distance), so that one wild component cannot decide a match.
    """
    draws = features.reshape(-1, *features.shape[-2:])
    orders = match_to(draws[-1] if template is None else template, draws)
    for _ in range(_ROUNDS):
        previous, orders = orders, match_to(relabel(draws, orders).mean(axis=0), draws)
        if np.array_equal(previous, orders):
            break
    return orders.reshape(features.shape[:-1])


def relabel(values: Array, orders: Array, axis: int | None = None) -> Array:
    """Apply orders (..., K) to values with the same leading axes.

    The component axis of `values` follows the leading axes, unless `axis` names a later one.
    """
    leading = orders.ndim - 1
    axis = leading if axis is None else axis
    if not leading:
        return values.take(orders, axis)
    draws = np.indices(orders.shape, sparse=True)[:-1]
    return np.moveaxis(np.moveaxis(values, axis, leading)[(*draws, orders)], leading, axis)
