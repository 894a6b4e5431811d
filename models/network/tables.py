"""The tables of a Bayesian network given rows of data.

    each row of each table ~ Dirichlet(a),   x_v | parents ~ Categorical(table_v[parents])

Complete data are counts, which NUTS samples as so many Dirichlet rows. With gaps, the Gibbs step of `imputation`
samples the missing cells too.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln

from bayeszoo.core.counts import Counts, Dirichlet
from bayeszoo.core.errors import InputError
from bayeszoo.core.network.cases import Cases
from bayeszoo.core.network.field import FREE, Field
from bayeszoo.core.records import Array
from bayeszoo.core.trace import Sampling
from bayeszoo.models import dirichlet_multinomial, gibbs
from bayeszoo.models.network.imputation import ImputationGibbs, log_tables
from bayeszoo.models.network.queries import table_entries
from bayeszoo.models.nuts import Target

#: The most cells, over all rows with gaps, that the sampler holds.
MAX_CELLS = 50_000_000
# A draw of NUTS takes 15 gradients up to about a thousand entries, and twice as many beyond.
_ENTRIES_A_RUN = 600


def targets(field: Field, prior: Array, counts: Array, names: Sequence[str]) -> list[Target]:
    """For NUTS on complete data, under which the tables are independent, so runs of them are sampled apart.

    `prior` and `counts` are laid out like the field's values.
    """
    runs: dict[int, dict[str, tuple[Dirichlet, Counts]]] = defaultdict(dict)
    for name, start, a, c in zip(names, field.starts, field.split(prior), field.split(counts), strict=False):
        runs[start // _ENTRIES_A_RUN][name] = Dirichlet(a), Counts(c)
    return [dirichlet_multinomial.tables(run) for run in runs.values()]


def model(
    field: Field, prior: Array, rows: Array, weight: Array, dims: Mapping[str, Any], coords: Any
) -> pm.Model:
    """The row-by-row model: a Dirichlet for each table, and a Categorical for each column's seen and missing cells."""
    columns, names = dict[int, Any](), list(dims)
    with pm.Model(coords=coords) as result:
        for v in field.parents_first:
            table = pm.Dirichlet(names[v], field.split(prior)[v], dims=dims[names[v]])
            p = table[tuple(columns[parent] for parent in field.scopes[v][:-1])]
            p = pt.broadcast_to(p, (len(rows), field.cards[v]))
            seen, columns[v] = rows[:, v] != FREE, pt.as_tensor(rows[:, v].astype(np.int64))
            if seen.any():
                observed = pm.Categorical(f"{names[v]}_observed", p[seen], observed=rows[seen, v])
                if np.any(weight != 1):
                    pm.Potential(
                        f"{names[v]}_weights", ((weight[seen] - 1) * pm.logp(observed, rows[seen, v])).sum()
                    )
            if not seen.all():
                columns[v] = columns[v][~seen].set(pm.Categorical(f"{names[v]}_missing", p[~seen]))
    return result


def one_by_one(rows: Array, weight: Array) -> Array:
    """Each row as often as its weight says, since every copy has missing cells of its own."""
    if np.any(weight != np.round(weight)):
        raise InputError(
            "Rows with missing cells need whole numbers as sample_weight here. Or use method='analytic'."
        )
    if weight.sum() * rows.shape[1] > MAX_CELLS:
        raise InputError(
            f"The {weight.sum():,.0f} rows with gaps have more than {MAX_CELLS:,} cells, the sampler's limit. "
            "Use method='analytic', which runs EM."
        )
    return rows.repeat(weight.astype(np.intp), axis=0)


def compact_model(field: Field, prior: Array, counts: Array, rows: Array) -> pm.Model:
    """The same model in two vectors: `missing`, and `log_weight`, the logarithms of Gamma(a) variables.

    Normalising each row of those gives the Dirichlet rows. `counts` are of complete data, beside `rows`.
    """
    where = np.nonzero(rows == FREE)
    cards = np.array(field.cards)[where[1]]
    # PyTensor walks through a plain array of indices in Python, so they become tensors first.
    row = pt.as_tensor(np.arange(len(field.row_lengths)).repeat(field.row_lengths))
    with pm.Model() as result:
        x = pm.Flat("log_weight", shape=len(prior))
        pm.Potential("prior", (prior * x - pt.exp(x) - gammaln(prior)).sum())
        logs = x - pt.log(pt.zeros(len(field.row_lengths))[row].inc(pt.exp(x)))[row]
        likelihood = (counts * logs).sum()
        if len(rows):
            states = pt.as_tensor(rows.astype(np.int64))[tuple(map(pt.as_tensor, where))].set(
                pm.DiscreteUniform("missing", 0, cards - 1)
            )
            likelihood += logs[table_entries(field, states)].sum() + np.log(cards).sum()
        pm.Potential("likelihood", likelihood)
    return result


def sample(field: Field, prior: Array, cases: Cases, sampling: Sampling) -> Array:
    """Draws of all tables, (chain, draw, values), by Gibbs. Hidden states carry each chain's own labels."""
    sampling.require_room(len(prior))
    rows, rng = one_by_one(cases.gaps, cases.weight), np.random.default_rng(sampling.seed)
    compact = compact_model(field, prior, cases.counts, rows)
    # Hidden variables make successive draws much alike.
    step = ImputationGibbs(
        compact.free_RVs, field, prior, cases.counts, rows, 4 if cases.hidden else 1, model=compact
    )
    cards, points = np.array(field.cards)[step.gaps % len(field.cards)], []
    for _ in range(sampling.chains):
        points.append({"log_weight": np.log(rng.standard_gamma(step.settled + 1))})
        if len(rows):
            points[-1]["missing"] = rng.integers(cards)
    trace = gibbs.sample(compact, step, sampling, points, ["log_weight"])
    return np.exp(log_tables(field, trace.draws["log_weight"]))
