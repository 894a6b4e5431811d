"""Naive Bayes.

    y ~ Categorical(class_p), and given y the columns are independent:
    a level ~ Categorical(p[y]),   a count ~ Poisson(rate[y]),   a real ~ Normal(mu[y], cov[y]),
    a bag of words ~ Multinomial(length, word_p[y])

NUTS samples the `models.supervised.targets`, one for each conjugate family. A gap is simply not observed.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.core.records import Array
from bayeszoo.core.supervised import GAUSSIAN, Table
from bayeszoo.models.supervised import ClassRows


def declare_columns(priors: Mapping[str, Any], table: Table, high: Array, rows: ClassRows) -> None:
    """Declare all but the categorical columns in the current row-by-row model.

    `table.numbers` holds the real columns, and `high` (n, B) the two-valued ones as 0, 1 or NaN.
    """
    if GAUSSIAN in priors:
        prior, dims = priors[GAUSSIAN], rows.dims("column")
        if prior.is_proper:
            arrays = prior.mean, prior.kappa, prior.nu, prior.scale
            mean, kappa, nu, scale = (array.reshape(-1, table.numbers.shape[1]) for array in arrays)
            cov = pm.InverseGamma("cov", nu / 2, scale / 2, dims=dims)
            mu = pm.Normal("mu", mean, pt.sqrt(cov / kappa), dims=dims)
        else:
            cov, mu = pm.HalfFlat("cov", dims=dims), pm.Flat("mu", dims=dims)
        rows.observe_cells(
            pm.Normal, "reals", table.numbers, ~np.isnan(table.numbers), mu=mu, sigma=pt.sqrt(cov)
        )
    if "p" in priors:
        p = pm.Dirichlet("p", priors["p"].concentration, dims=rows.dims("binary_column", "value"))
        rows.observe_cells(pm.Bernoulli, "binaries", high, ~np.isnan(high), p=p[..., 1])
    if "rate" in priors:
        rate = pm.Gamma("rate", priors["rate"].shape, priors["rate"].rate, dims=rows.dims("count_column"))
        rows.observe_cells(pm.Poisson, "counts", table.counts, ~np.isnan(table.counts), mu=rate)
    if "word_p" in priors:
        word_p, words = (
            pm.Dirichlet("word_p", priors["word_p"].concentration, dims=rows.dims("word")),
            table.words,
        )
        lengths = words.sum(axis=1).astype(np.int64)
        rows.observe(pm.Multinomial, "words", words.toarray(), "word", n=lengths, p=rows.pick(word_p))
