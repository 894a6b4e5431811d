"""Give the states of hidden variables the same labels in every draw. The data cannot tell them apart."""

from collections.abc import Collection

import numpy as np

from bayeszoo.core import alignment
from bayeszoo.core.network.field import Field
from bayeszoo.core.records import Array


def _features(field: Field, v: int, values: Array) -> Array:
    """What each state of v means, (..., K, F): its probability and its children's, averaged over other parents."""
    leading, parts = values.ndim - 1, []
    tables = field.split(values)
    for factor in field.factors_of[v]:
        axis = field.scopes[factor].index(v)
        others = tuple(leading + i for i in range(len(field.scopes[factor]) - 1) if i != axis)
        parts.append(tables[factor].mean(axis=others).reshape(*values.shape[:-1], field.cards[v], -1))
    return np.sqrt(np.concatenate(parts, axis=-1))


def align(field: Field, hidden: Collection[int], values: Array, template: Array | None = None) -> Array:
    """Relabel draws of the tables (..., values) to be like a template (values,), or else like each other."""
    values = values.copy()
    for v in reversed(
        field.parents_first
    ):  # A hidden child must have its labels before its parent's can be found.
        if v not in hidden:
            continue
        features = _features(field, v, values)
        orders = (
            alignment.align(features)
            if template is None
            else alignment.match_to(_features(field, v, template), features)
        )
        tables = field.split(values)
        for factor in field.factors_of[v]:
            axis = values.ndim - 1 + field.scopes[factor].index(v)
            tables[factor][...] = alignment.relabel(tables[factor], orders, axis)
    return values
