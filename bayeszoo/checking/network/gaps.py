"""Draws of a network's tables against EM, where cells are missing or nodes are hidden."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from bayeszoo.analytic.network.inference import JunctionTree
from bayeszoo.checking.differences import Differences, differences, tests_of
from bayeszoo.core.errors import listing
from bayeszoo.core.network import hidden
from bayeszoo.core.network.field import FREE
from bayeszoo.core.trace import Trace
from bayeszoo.estimators.network import BayesianNetwork
from bayeszoo.estimators.network.learning import HIDDEN_TOLERANCE

# The data may leave the tables around a node undetermined if it is seen in less than this share of the rows.
_SELDOM = 0.25
_EVENTS, _CELLS, _DRAWS = 40, 3, 400


def _predict_alike(
    sampled: BayesianNetwork, reference: BayesianNetwork, nodes: list[int], rng: np.random.Generator
) -> bool:
    """Whether the twins give the same probability to what the data do show: a few cells of a row, among `nodes`."""
    gaps, field = reference._cases.gaps, reference._current().network.field
    tree, values = (
        JunctionTree(field, reference._max_bytes()),
        sampled._flat(sampled._posterior_draws(_DRAWS, rng)),
    )
    for row in gaps[rng.integers(len(gaps), size=_EVENTS)]:
        event = np.full_like(row, FREE)
        cells = rng.permutation(np.intersect1d(nodes, np.flatnonzero(row != FREE)))[:_CELLS]
        event[cells] = row[cells]
        drawn = np.exp(tree.joint((), np.tile(event, (_DRAWS, 1)), values=values)[1])
        gap = drawn.mean() - np.exp(tree.joint((), event[None])[1][0])
        if abs(gap) > HIDDEN_TOLERANCE * drawn.std() + 1e-9:
            return False
    return True


def _undetermined(
    sampled: BayesianNetwork, reference: BayesianNetwork, tests: pd.DataFrame, rng: np.random.Generator
) -> tuple[str, ...]:
    """A doubt about EM, if the twins differ only in what the data cannot tell.

    Many tables of an unseen node can give the data one distribution. EM then stops at some point of a ridge,
    which need not be near the posterior mean.
    """
    network, cases = reference.network_, reference._cases
    field, differing = network.field, tests.loc[tests["difference"].abs() > tests["bound"], "quantity"]
    rows = cases.weight.sum() + cases.counts[: field.starts[1]].sum()
    unseen = set(np.flatnonzero(cases.weight @ (cases.gaps == FREE) > (1 - _SELDOM) * rows).tolist())
    entries = np.flatnonzero(reference._layout.quantities.isin(differing))
    scopes = [
        field.scopes[factor] for factor in np.unique(np.searchsorted(field.starts, entries, "right") - 1)
    ]
    if not scopes or any(unseen.isdisjoint(scope) for scope in scopes):
        return ()
    around = [v for scope in field.scopes if not unseen.isdisjoint(scope) for v in scope]
    if not _predict_alike(sampled, reference, around, rng):
        return ()
    names = [network.variables[v] for v in sorted(unseen.intersection(v for scope in scopes for v in scope))]
    return (
        f"The data do not determine the tables around {listing(names)}: EM and the sampler differ on those, yet "
        "predict the observed cells alike. Use the sampler's intervals, or give such a node fewer states or more "
        "observed children.",
    )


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
    # A node with one state has the probability 1 in every draw, which must not pass for a stuck chain.
    field = reference.network_.field
    certain = layout.quantities[(field.row_lengths == 1).repeat(field.row_lengths)]
    offset = found.table.loc[certain, "sampled_mean"].to_numpy() - 1
    constant = tests_of(certain, "value", offset, 0.0, np.inf, z=np.where(np.abs(offset) > 1e-9, np.inf, 0.0))
    tests = [found.tests[~found.tests["quantity"].isin(certain)], constant]
    tests = pd.concat([part for part in tests if len(part)], ignore_index=True)
    doubts = found.doubts or _undetermined(sampled, reference, tests, rng)
    return replace(found, table=found.table.assign(reference_sd=narrow), tests=tests, doubts=doubts)
