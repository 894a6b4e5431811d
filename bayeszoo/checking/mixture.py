"""The mixture's check: match the twins' labels, and tell a wrong sampler from a posterior that EM cannot describe."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayeszoo.analytic import mixture
from bayeszoo.analytic.mixture.reference import OVERLAPS
from bayeszoo.checking.differences import Differences, differences
from bayeszoo.checking.report import Report
from bayeszoo.checking.twins import check_twins
from bayeszoo.core.errors import InputError
from bayeszoo.core.mixture.labels import order_like
from bayeszoo.estimators.mixture import GaussianMixture
from bayeszoo.estimators.mixture.partitions import gathered

# Modes within this many nats may hold comparable mass, since a lower peak can be the wider one.
_RIVAL_NATS = 10.0
_SAME_NATS, _TOP_NATS = 0.1, 0.01
# Under heavy overlap, a posterior mean may lie this many of its sds from the mode.
_SKEW_REACH = 3.0
# The most that the sampled sd counts for, in the reference's, so that wild draws cannot excuse themselves.
_WIDEST = 2.0


def check(
    model: GaussianMixture,
    *args: Any,
    idata: Any = None,
    names: Mapping[str, str] | None = None,
    **kwargs: Any,
) -> Report:
    """`bz.check` for a mixture. The report also lists the clusters, and the posterior's modes if it has several."""
    arguments = gathered(model._bind(*args, **kwargs))
    report = check_twins(model, idata=idata, names=names, compare=_compare, **arguments)
    if report.sampled._is_valid(report.sampled._estimate):
        report.tables["Clusters"] = report.sampled.clusters_.iloc[:, :10]
    if len(modes := report.sampled.modes_) > 1:
        report.tables["Modes of the posterior"] = modes.iloc[:, : 2 + min(report.sampled.prior_.size, 8)]
    return report


def _settle(reference: GaussianMixture, sampled: GaussianMixture) -> None:
    """Take EM to the very top, which a tolerance per row misses on many rows, under the sampler's labels."""
    found, structure = reference.solution_, reference.prior_.covariance_type
    if found.converged:
        found = reference._climb_from(found.estimate, reference.prior_, _TOP_NATS)
    if sampled._is_valid(sampled._estimate):
        found = found.relabelled(structure, order_like(structure, found.estimate, sampled._estimate))
    reference._forget(reference._cached())
    reference.solution_ = found


def _excuses(
    sampled: GaussianMixture, reference: GaussianMixture, found: Differences, overlap: float
) -> tuple[str, ...]:
    """Why a correct sampler could miss this reference, if it could."""
    own = reference.solution_
    if own.collapsed:
        return ("EM's fit has a component that is empty or has no spread. Use fewer components.",)
    table = found.table
    near = ((table["sampled_mean"] - table["reference_mean"]).abs() < _SKEW_REACH * table["sampled_sd"]).all()
    with suppress(InputError, np.linalg.LinAlgError):
        rival = reference._climb_from(sampled._estimate, reference.prior_, _TOP_NATS)
        gain = rival.log_likelihood - own.log_likelihood
        if gain > -_RIVAL_NATS and abs(gain) > _SAME_NATS:
            return (
                "The posterior is multimodal: EM found one mode, and the chains another whose log-likelihood is "
                f"{abs(gain):.1f} {'higher' if gain > 0 else 'lower'}. Raise n_init, or use fewer components.",
            )
    if near and overlap >= OVERLAPS[1]:
        return (
            f"The clusters overlap (up to {overlap:.0%} of a cluster's rows are in doubt), so the posterior is "
            "skewed and its mean lies away from EM's mode. Rely on the sampled fit if it converged, or use fewer "
            "components.",
        )
    return ()


def _in_posterior_sds(found: Differences, single: bool) -> Differences:
    """Measure differences in the posterior's sds, which the reference understates by ignoring assignments."""
    tests = found.tests[found.tests["quantity"] != "weight[0]"] if single else found.tests  # It is always 1.
    ratio = (found.table["sampled_sd"] / found.table["reference_sd"]).fillna(1).clip(1, _WIDEST)
    wider = ratio[~ratio.index.duplicated()].loc[tests["quantity"]].to_numpy()
    gap, error = tests["difference"] / wider, tests["error"] / wider
    excess = gap.abs() - tests["bound"]
    z = np.where(excess < 0, 0.0, np.sign(gap) * excess / error)
    tests = tests.assign(difference=gap, error=error, z=z)
    table = found.table.assign(
        difference_in_sds=tests.set_index("quantity")["difference"].groupby(level=0).first()
    )
    return replace(found, table=table, tests=tests)


def _compare(sampled: GaussianMixture, reference: GaussianMixture, rng: np.random.Generator) -> Differences:
    assert sampled.trace_ is not None
    _settle(reference, sampled)
    target = reference._reference()
    overlap = mixture.overlap(
        reference._rows, reference.prior_, target, np.random.default_rng(reference.seed_)
    )
    target = replace(target, tolerance=mixture.tolerance(overlap))
    found = _in_posterior_sds(
        differences(sampled._layout, sampled._series(), target, rng), sampled.prior_.size == 1
    )
    doubts, tests = reference.doubts_, found.tests
    if sampled.trace_.stats["mode"].any():
        doubts += ("EM describes one mode only.", *sampled.trace_.doubts)
    elif (tests["difference"].abs() + 1.645 * tests["error"] > tests["bound"]).any():
        doubts += _excuses(sampled, reference, found, overlap)
    return replace(found, doubts=doubts)
