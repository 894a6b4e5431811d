"""Logistic regression, for two classes or more.

    (level, coef) ~ Normal(mean, V), for each contrast between classes
    y | x ~ Categorical(softmax(intercept + coef @ x))

NUTS samples the coordinates of `core.logistic_regression.Problem`, in which the design's columns and the
prior's are both orthogonal. The log-likelihood is a linear term in the class totals minus a log-partition
function, which one kernel evaluates together with its gradient.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.core.design import CoefficientPrior
from bayeszoo.core.logistic_regression import Cases, Problem, contrasts
from bayeszoo.models.design import declare_class_coefficients, declare_coefficients, linear_predictor
from bayeszoo.models.logistic_regression.kernel import LogPartition, tiles
from bayeszoo.models.nuts import Target
from bayeszoo.models.rows import Rows


def _declare(totals: Any, differences: Any, tiled: Any, mean: Any, precision: Any, constant: Any) -> None:
    z = pm.Flat("z", shape=totals.shape)
    # As a potential, the prior may have a precision of zero, so one graph serves flat priors too.
    pm.Potential("prior", constant - pt.sum(precision * (z - mean) ** 2) / 2)
    pm.Potential("likelihood", pt.sum(totals * z) - LogPartition()(z, differences, tiled))


def target(problem: Problem) -> Target:
    """The posterior must be proper."""
    shape = problem.totals.shape
    # The prior treats all directions among the contrasts alike, so they can follow the classes' uneven shares.
    variances, turn = np.linalg.eigh(problem.class_covariance)
    mean, precision = (np.broadcast_to(a, shape) for a in (problem.prior_mean, problem.prior_precision))
    data = {
        "totals": turn.T @ problem.relative_totals,
        "differences": problem.differences @ turn,
        "tiled": tiles(problem.rows, problem.weight),
        "mean": mean,
        "precision": precision,
        "constant": np.asarray(problem.log_prior(mean)),
    }
    spread = np.maximum(precision, variances[:, None] / variances.mean()) ** -0.5
    # Chains start around zero, or around the prior's mean where the prior outweighs the data.
    start = {"z": (np.where(precision > 0.999, mean, 0.0), spread)}
    return Target(_declare, data, start, lambda free: problem.variables(turn @ free["z"]))


def model(prior: CoefficientPrior, cases: Cases, rows: Rows) -> pm.Model:
    """The row-by-row model."""
    center = cases.X.mean(axis=0) * prior.intercept
    with rows.model() as result:
        if cases.classes == 2:
            family, parameters = pm.Bernoulli, declare_coefficients(prior, center)
        else:
            family = pm.Categorical
            parameters = declare_class_coefficients(prior, center, contrasts(cases.classes))
        rows.observe(family, "y", cases.label, logit_p=linear_predictor(cases.X, center, *parameters))
    return result
