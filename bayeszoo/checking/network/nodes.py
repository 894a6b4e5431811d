"""Draws of a network's nodes against the junction tree."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.checking.differences import (
    JOINT_BLOCK,
    MEAN_BOUND,
    Differences,
    correlation_tests,
    proportion_z,
    tests_of,
)
from bayeszoo.core.errors import InputError
from bayeszoo.core.network.field import FREE
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks
from bayeszoo.estimators.layout import Layout
from bayeszoo.estimators.network import MarkovRandomField

# With fewer independent visits than this, a state's own autocorrelation cannot be measured.
_FEW_VISITS = 10
# Correlations are compared among states at least this probable and this improbable.
_COMMON = 0.05
# Two states that seldom meet have a correlation that moves in jumps, which a normal error would understate.
_CORRELATION_FLOOR = 0.01
_PAIR_DRAWS = 16_000


def _indicator_series(states: Array, variables: Array, values: Array) -> Array:
    return (
        np.moveaxis(states[..., variables], -1, 0) == values.reshape(-1, *[1] * (states.ndim - 1))
    ).astype(float)


def compare_nodes(
    sampled: MarkovRandomField, reference: MarkovRandomField, rng: np.random.Generator
) -> Differences:
    """Each state's share against its exact probability, and pairs of states against exact joint draws."""
    assert sampled.diagnostics_ is not None
    question, names, p = reference.question_, reference._layout.quantities, reference.solution_
    field, states = question.network.field, sampled._states()
    share, size = sampled._layout.flat(sampled._posterior_mean()), states[..., 0].size
    variable = np.arange(len(field.cards)).repeat(field.cards)
    state = np.arange(len(p)) - field.first_state[variable]

    own = np.minimum(sampled.diagnostics_.ess_bulk, size)
    worst = np.nanmin(own, initial=size)
    # A state that the chains never left or never reached mixes, for all we know, as badly as any.
    ess = np.where(np.isnan(own) | bool(sampled.doubts_), worst, own)
    seldom = ~(np.minimum(share, 1 - share) * own >= _FEW_VISITS)
    sd = np.sqrt(p * (1 - p))
    with np.errstate(all="ignore"):
        # A stray visit is judged by z. The floor keeps it from counting as many sds of a very rare state.
        gap = (share - p) / np.maximum(sd, np.sqrt(1 / ess))
        z = proportion_z(share, np.minimum(p, 1 - 1e-15), np.where(seldom, worst / _FEW_VISITS, ess))
    parts = [tests_of(names, "mean", gap, ess**-0.5, ess, MEAN_BOUND, z)]

    flat = states.reshape(size, -1)
    for part in blocks(size, 4096):
        ruled_out = np.argwhere(field.values[field.entries(flat[part])] == 0)
        if len(ruled_out):
            row, factor = flat[part][ruled_out[0, 0]], ruled_out[0, 1]
            cell = [field.first_state[v] + row[v] for v in field.scopes[factor]]
            aspect = f"share of the impossible joint state {', '.join(names[cell])}"
            parts.append(tests_of(names[cell[-1:]], aspect, 1 / size, np.nan, np.inf, z=np.inf))
            break

    # A variable's last state follows from its others.
    common = np.flatnonzero(
        (np.minimum(p, 1 - p) > _COMMON) & ~seldom & (state < np.array(field.cards)[variable] - 1)
    )
    count, step = len(names), -(-size // _PAIR_DRAWS)
    if len(common) > 1:
        exact, thinned = (
            reference._tree.draw(question.evidence, question.soft, _PAIR_DRAWS, rng),
            states[:, ::step],
        )
        for chosen in (common[block] for block in blocks(len(common), JOINT_BLOCK)):
            series, truth = (
                _indicator_series(draws, variable[chosen], state[chosen]) for draws in (thinned, exact)
            )
            with np.errstate(all="ignore"):
                pairs = correlation_tests(
                    names[chosen], series, truth, np.minimum(ess[chosen], size / step), _PAIR_DRAWS
                )
            error = np.hypot(pairs["error"], _CORRELATION_FLOOR)
            parts.append(pairs.assign(error=error, z=pairs["difference"] / error))
            count += len(chosen) * (len(chosen) - 1) // 2
    table = pd.DataFrame({"reference_mean": p, "sampled_mean": share}, names)
    tests = pd.concat([part for part in parts if len(part)], ignore_index=True)
    note = "Each row is a state of a node, and a mean is that state's probability."
    return Differences(table, tests, count, "the exact posterior, from a junction tree", notes=(note,))


def node_draws(reference: MarkovRandomField, idata: Any, names: Mapping[str, str] | None) -> dict[str, Array]:
    """Somebody's draws as indicators. A node may hold state numbers (chain, draw), or be absent if observed."""
    from bayeszoo.checking.supplied import open_draws, supplied_trace

    tree: Any = open_draws(idata) if isinstance(idata, str | os.PathLike) else idata
    posterior: Any = tree.get("posterior", tree) if isinstance(tree, Mapping) else {}
    question, layout, names, variables = reference.question_, reference._layout, dict(names or {}), {}
    for (name, dims), state in zip(layout.variables.items(), question.evidence, strict=True):
        theirs = names.get(name, name)
        if theirs in posterior or state == FREE or name in names:
            variables[name] = dims if theirs in posterior and np.ndim(posterior[theirs]) == 3 else ()
    if not variables:
        raise InputError("idata holds no node of this network.")
    draws = supplied_trace(tree, Layout(variables, layout.coords), names).draws
    states = np.tile(question.evidence, (*next(iter(draws.values())).shape[:2], 1))
    for v, name in enumerate(layout.variables):
        if name not in draws:
            continue
        values, card = draws[name], question.network.field.cards[v]
        if values.ndim == 3 and np.isin(values, (0, 1)).all() and np.all(values.sum(axis=2) == 1):
            values = values.argmax(axis=2)
        if values.ndim != 2 or not np.isin(values, range(card)).all():
            raise InputError(
                f"In idata, {names.get(name, name)} must hold state numbers from 0 to {card - 1}, shaped "
                "(chain, draw), or a 0 or 1 for each state."
            )
        states[..., v] = values
    return reference._indicators(states)
