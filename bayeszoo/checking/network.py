"""Checks on networks: of the nodes' posterior where the tables are given, and of the tables where there are rows."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from bayeszoo.checking.differences import (
    JOINT_BLOCK,
    MEAN_BOUND,
    Differences,
    correlation_tests,
    differences,
    proportion_z,
    tests_of,
)
from bayeszoo.checking.report import Report
from bayeszoo.checking.twins import compare_twins, judge
from bayeszoo.core.errors import ConvergenceWarning, InputError
from bayeszoo.core.network import hidden
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks
from bayeszoo.core.trace import Trace
from bayeszoo.estimators.network import BayesianNetwork, MarkovRandomField
from bayeszoo.estimators.network.bayesian import is_evidence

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
    note = "Each row is a state of a node, and its mean is that state's probability."
    return Differences(table, tests, count, "the exact posterior, from a junction tree", notes=(note,))


def _node_draws(
    reference: MarkovRandomField, idata: Any, names: Mapping[str, str] | None
) -> dict[str, Array]:
    """Somebody's draws as indicators. A node may hold state numbers (chain, draw), or be absent if observed."""
    from bayeszoo.checking.supplied import _open

    tree = idata if isinstance(idata, Mapping) else _open(idata)
    posterior, question = tree.get("posterior", tree), reference.question_
    columns = []
    for v, name in enumerate(reference._layout.variables):
        theirs, card = (names or {}).get(name, name), question.network.field.cards[v]
        if theirs not in posterior and question.evidence[v] < 0:
            raise InputError(
                f"idata has no variable {theirs!r}. Say which one it is with names={{{name!r}: ...}}."
            )
        values = np.asarray(posterior[theirs]) if theirs in posterior else question.evidence[v].reshape(1, 1)
        if values.shape[2:] == (card,) and np.isin(values, (0, 1)).all() and np.all(values.sum(axis=2) == 1):
            values = values.argmax(axis=2)
        if values.ndim != 2 or not np.isin(values, range(card)).all():
            raise InputError(
                f"In idata, {theirs} must hold state numbers from 0 to {card - 1}, shaped (chain, draw)."
            )
        columns.append(values)
    if len({values.shape for values in columns} - {(1, 1)}) > 1:
        raise InputError("In idata, the variables must have the same numbers of chains and draws.")
    return reference._indicators(np.stack(np.broadcast_arrays(*columns), axis=-1))


def compare_with_em(
    sampled: BayesianNetwork, reference: BayesianNetwork, rng: np.random.Generator
) -> Differences:
    """Means only. EM's spread ignores what is missing, so the sampler's own sd is the unit."""
    assert sampled.trace_ is not None
    layout, approximate, mean = reference._layout, reference._reference(), reference._mean_values()
    if unseen := reference._cases.hidden:
        draws = layout.flat(sampled.trace_.draws, sampled._series().shape[1:])
        sampled._infer(Trace(sampled._by_table(hidden.align(reference.network_.field, unseen, draws, mean))))
    series = sampled._series()
    narrow = layout.flat({name: marginal.std() for name, marginal in approximate.marginals.items()})
    unit = np.fmax(narrow, series.std(axis=(1, 2)))
    parts = zip(reference._by_table(mean).items(), reference._by_table(unit).values(), strict=True)
    widened = {name: stats.norm(centre, np.maximum(sd, 1e-300)) for (name, centre), sd in parts}
    found = differences(layout, series, replace(approximate, marginals=widened), rng)
    return replace(found, table=found.table.assign(reference_sd=narrow))


def check(
    model: Any, *args: Any, idata: Any = None, names: Mapping[str, str] | None = None, **kwargs: Any
) -> Report:
    """With rows, check the tables. Otherwise check the nodes given `evidence`, `soft` and `do`, as in a query."""
    rows = args[0] if args else kwargs.get("X")
    if isinstance(model, MarkovRandomField) or is_evidence(rows):
        field = (
            clone(model) if isinstance(model, MarkovRandomField) else model._as_field(kwargs.pop("do", None))
        )
        field.set_params(method="analytic", chains=field._sampler_settings()[0].chains)
        field.fit(*args, **kwargs)
        return judge(
            field, "gibbs", None if idata is None else _node_draws(field, idata, names), None, compare_nodes
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The verdict says it.
        reference = clone(model).set_params(method="analytic", chains=model.chains or 4).fit(*args, **kwargs)
    sampler = model.method if model._chosen_method() != "analytic" else reference._sampler()
    return judge(
        reference, sampler, idata, names, compare_with_em if len(reference._cases.gaps) else compare_twins
    )
