"""A generative classifier as conjugate parts: the shares of classes and levels, and what a concept adds."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayeszoo.analytic import supervised
from bayeszoo.analytic.supervised import Parts
from bayeszoo.core import options
from bayeszoo.core.counts import Counts, Dirichlet
from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.matrices import diagonal
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.supervised import GAUSSIAN, Table
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators.grouped import NOTABLE_PRIOR_SHARE, in_words
from bayeszoo.estimators.inputs import as_label
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.supervised.totals import ClassTotals

if TYPE_CHECKING:
    import pymc as pm

    from bayeszoo.models.supervised import ClassRows


class ConjugateClassifier(ClassTotals):
    """Shared variables: `class_p` (K,), and for a categorical column c the shares `p_c` (K, levels).

    Shared option: class_prior fixes `class_p`, as K probabilities in the order of `classes_` or a mapping from
    class to probability. Otherwise `class_p` has a uniform Dirichlet prior.

    `prior_` and `posterior_` map each conjugate part to its hyperparameters. The evidence, `score_samples`
    with y, and leave-one-out are about X and y together.
    """

    prior: Any

    fixed_shares_: Array | None

    # What a concept supplies.

    def _column_parts(self) -> Parts:
        """The statistics of the parts other than classes and levels."""
        raise NotImplementedError

    def _column_priors(self) -> Parts:
        """Their priors. It also adds their dimensions to `coords_`."""
        raise NotImplementedError

    def _column_variables(self) -> dict[str, tuple[str, ...]]:
        raise NotImplementedError

    def _declare_columns(self, table: Table, rows: "ClassRows") -> None:
        raise NotImplementedError

    def _concentration(self) -> float:
        return 1.0

    # The prior.

    def _fixed_shares(self) -> Array | None:
        classes, given = self.coords_["class"], self.class_prior
        if given is None:
            return None
        if isinstance(given, Mapping | pd.Series):
            by_label = {as_label(label): share for label, share in given.items()}
            if lacking := [label for label in classes if label not in by_label]:
                raise InputError(
                    f"class_prior has no value for {listing(lacking)}. It has {listing(by_label)}."
                )
            given = [by_label[label] for label in classes]
        shares = options.positive(f"class_prior (for {listing(classes)})", given, (len(classes),))
        if abs(shares.sum() - 1) > 1e-3:
            raise InputError(f"class_prior must sum to 1, but it sums to {shares.sum():.6g}.")
        return shares / shares.sum()

    @cached_property
    def _tables_of_levels(self) -> dict[str, tuple[str, slice]]:
        """By variable, the dimension and the run of levels of each categorical column that has a choice."""
        runs = zip(self.schema_.level_dims, self.schema_.level_slices(self.coords_), strict=True)
        return {
            f"p_{dim.removesuffix('_level')}": (dim, run) for dim, run in runs if run.stop - run.start > 1
        }

    @cached_property
    def _parts(self) -> Parts:
        """The statistics of each conjugate part."""
        totals = self.tally_.statistics
        counts = totals.levels[:, self.schema_.level_positions(self.tally_.coords, self.coords_)]
        levels = {name: Counts(counts[:, run]) for name, (_, run) in self._tables_of_levels.items()}
        return {"class_p": Counts(totals.rows), **levels, **self._column_parts()}

    def _make_prior(self) -> Parts:
        self.coords_ = self.schema_.without_empty_levels(
            self.coords_, self.tally_.statistics.levels.sum(axis=0)
        )
        self.fixed_shares_, classes = self._fixed_shares(), len(self.coords_["class"])
        priors: Parts = {"class_p": Dirichlet(np.ones(classes))} if self.fixed_shares_ is None else {}
        priors |= self._column_priors()
        for name in self._tables_of_levels:
            priors[name] = Dirichlet(np.full(self._parts[name].counts.shape, self._concentration()))
        if not priors:
            raise InputError("There is nothing to estimate: class_prior is fixed, and no column varies.")
        return priors

    # The twins.

    def _variables(self) -> dict[str, tuple[str, ...]]:
        shares: dict[str, tuple[str, ...]] = {"class_p": ("class",)} if self.fixed_shares_ is None else {}
        return (
            shares
            | self._column_variables()
            | {n: ("class", dim) for n, (dim, _) in self._tables_of_levels.items()}
        )

    def _solve(self) -> Parts:
        return supervised.update(self.prior_, self._parts)

    def _proper(self) -> Parts:
        if GAUSSIAN in self.solution_ and not self.solution_[GAUSSIAN].is_proper:
            raise InputError(
                "Under prior='flat' this posterior is improper: a class has too few rows, or a column has no "
                "spread in one. point_estimates() still works; for the rest, use the default prior."
            )
        return self.solution_

    def _reference(self) -> Reference:
        return supervised.reference(self._proper())

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models import nuts, supervised

        sampling.require_room(sum(map(self._layout.size, self._layout.variables)))
        return nuts.sample_parts(supervised.targets(self.prior_, self._parts), sampling)

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models.supervised import ClassRows, declare_labels

        by_class, columns = ClassRows(rows.y, rows.weight, self._layout.dimensions), self.schema_.level_dims
        levels = {
            name: (dim, rows.given.codes[:, columns.index(dim)] - run.start)
            for name, (dim, run) in self._tables_of_levels.items()
        }
        with by_class.model() as model:
            declare_labels(self.prior_, self.fixed_shares_, levels, by_class)
            self._declare_columns(rows.given, by_class)
        return model

    # Results.

    def _posterior_mean(self) -> Draws:
        if self.trace_ is None:
            return self._layout.shaped(supervised.mean(self.solution_), ())
        return super()._posterior_mean()

    def _mean_of(self, variable: str) -> Array:
        check_is_fitted(self)
        if variable not in self._layout.variables:
            raise AttributeError(f"This fit has no variable {variable}.")
        return self._posterior_mean()[variable]

    @property
    def class_prior_(self) -> Array:
        """The posterior mean of `class_p`, or its fixed value, (K,)."""
        check_is_fitted(self)
        return self._mean_of("class_p") if self.fixed_shares_ is None else self.fixed_shares_

    @property
    def means_(self) -> Array:
        """The posterior mean of `mu`, (K, D), for the real columns in `coords_["column"]`."""
        return self._mean_of("mu")

    @property
    def covariances_(self) -> Array:
        """The posterior mean of `cov`, in the shape that scikit-learn's GaussianMixture uses."""
        return self._mean_of("cov")

    @property
    def posterior_(self) -> Parts:
        """The updated hyperparameters of each part, like `prior_`."""
        return self._exact("posterior_")

    def _log_evidence(self) -> float:
        fixed = (
            0.0 if self.fixed_shares_ is None else self.tally_.statistics.rows @ np.log(self.fixed_shares_)
        )
        return supervised.log_evidence(self.prior_, self._parts) + float(fixed)

    def _point_estimates(self) -> tuple[Draws, Draws]:
        return supervised.maximum_likelihood(self.prior_, self._parts), supervised.mode(self._solve())

    def _shared_priors_in_words(self) -> tuple[str, ...]:
        fixed = self.fixed_shares_
        lines = ("class_p ~ Dirichlet(1)" if fixed is None else f"class_p = {in_words(fixed)}, fixed",)
        shares = any(isinstance(prior, Dirichlet) for name, prior in self.prior_.items() if name != "class_p")
        return (
            (*lines, f"each class's shares of levels ~ Dirichlet({self._concentration():g})")
            if shares
            else lines
        )

    def _class_notes(self) -> tuple[str, ...]:
        """Name the classes whose Gaussian part leans on the prior."""
        if GAUSSIAN not in self.prior_ or not self.prior_[GAUSSIAN].is_proper:
            return ()
        classes, priors = self.coords_["class"], (self.prior_[GAUSSIAN], self._solve()[GAUSSIAN])
        share = np.divide(*(diagonal(family.blocks) for family in priors))
        share = share.reshape(1 if priors[0].covariance_type == "tied" else len(classes), -1).max(axis=1)
        heavy = [
            k
            for k, own in zip(classes, np.resize(share, len(classes)), strict=True)
            if own > NOTABLE_PRIOR_SHARE
        ]
        note = (
            f"The data say little about a variance in class {listing(heavy)}: "
            f"the prior supplies up to {share.max():.0%} of it."
        )
        return (note,) if heavy else ()
