"""The Gaussian discriminant: y ~ Categorical(class_p), x | y ~ Normal(mu[y], cov[y])."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeszoo.analytic import gaussian
from bayeszoo.analytic.gaussian_discriminant import covariance_of, log_densities, marginal
from bayeszoo.analytic.supervised import Parts
from bayeszoo.core import gaussian as shared
from bayeszoo.core import options
from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.gaussian import Moments, has_correlations, to_blocks
from bayeszoo.core.gaussian.rows import log_likelihood
from bayeszoo.core.options import Seed
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.supervised import GAUSSIAN, Table
from bayeszoo.estimators.base import Description, Example
from bayeszoo.estimators.gaussian import base_prior, chosen_prior, covariance_dims, prior_in_words
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.supervised.generative import GenerativeClassifier

if TYPE_CHECKING:
    from bayeszoo.models.supervised import ClassRows


class GaussianDiscriminant(GenerativeClassifier):
    """Classes as Gaussians: each has a share `class_p` (K,), a mean `mu` (K, D) and a covariance `cov`.

    D counts the columns of numbers. A text or categorical column c is independent of the others within a class,
    with the shares `p_c` (K, levels).

    covariance_type: "full" (K, D, D), as in quadratic discriminant analysis; "tied" (D, D), as in the linear
        one; "diag" (K, D); or "spherical" (K,).
    class_prior: fixed shares of the classes, in sorted order or as a mapping. By default they are learnt.
    prior: None for a prior in the data's units, which shrinks chance correlations; "flat";
        or a dict with any of mean, kappa, nu and scale in cov ~ InverseWishart(nu, scale),
        mu ~ Normal(mean, cov / kappa).
    """

    def __init__(
        self,
        covariance_type: str = "full",
        *,
        class_prior: Any = None,
        prior: Any = None,
        missing: str = "error",
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.covariance_type, self.class_prior = covariance_type, class_prior
        self.prior, self.missing = prior, missing
        self.method, self.draws, self.tune, self.chains = method, draws, tune, chains
        self.random_state = random_state

    @staticmethod
    def _example() -> Example:
        from sklearn.datasets import load_wine

        wine = load_wine(as_frame=True)
        return Example(
            "Do alcohol and flavanoids tell which of three cultivars a wine was made from?",
            "Forina and others, PARVUS, as bundled with scikit-learn",
            {
                "X": wine.data[["alcohol", "flavanoids"]],
                "y": wine.target.map(dict(enumerate("ABC"))).rename("cultivar"),
            },
        )

    # Reading.

    def _moments(self, rows: Encoded) -> Moments:
        full = has_correlations(
            options.one_of("covariance_type", self.covariance_type, shared.COVARIANCE_TYPES)
        )
        classes, columns = len(rows.coords["class"]), rows.given.numbers.shape[1]
        what = f"The covariances of {columns:,} columns in {classes:,} classes"
        options.require_cells(classes * columns ** (1 + full), what, "Use covariance_type='diag'.")
        if hasattr(self, "tally_") and columns and full != (self.tally_.statistics.moments.scatter.ndim == 3):
            raise InputError("covariance_type has changed since the earlier rows were added. Use fit.")
        return shared.statistics(rows.given.numbers, rows.y, classes, rows.weight, full and columns > 0)

    # The twins.

    def _column_parts(self) -> Parts:
        return {GAUSSIAN: self.tally_.statistics.moments}

    def _column_priors(self) -> Parts:
        if not (columns := self.schema_.named("numbers")):
            return {}
        self.coords_ = self.coords_ | {"column": columns}
        base = base_prior(self.prior, for_classes=True)(self._parts[GAUSSIAN], self.covariance_type)
        return {GAUSSIAN: chosen_prior(self.prior, base)}

    def _column_variables(self) -> dict[str, tuple[str, ...]]:
        if GAUSSIAN not in self.prior_:
            return {}
        return {
            "mu": ("class", "column"),
            "cov": covariance_dims(self.prior_[GAUSSIAN].covariance_type, ("class",)),
        }

    def _declare_columns(self, table: Table, rows: "ClassRows") -> None:
        from bayeszoo.models import gaussian_discriminant

        gaussian_discriminant.declare_columns(self.prior_, table.numbers, rows)

    # Results.

    def _describe(self) -> Description:
        model, prior = ["y ~ Categorical(class_p)"], self._shared_priors_in_words()
        if GAUSSIAN in self.prior_:
            model.append(
                f"x | y ~ Normal(mu[y], cov[y]), with {self.prior_[GAUSSIAN].covariance_type} covariance"
            )
            prior += prior_in_words(self.prior_[GAUSSIAN])
        model += [
            f"{dim.removesuffix('_level')} | y ~ Categorical({name}[y])"
            for name, (dim, _) in self._tables_of_levels.items()
        ]
        notes = self._class_notes()
        if not isinstance(columns := self._telling(), slice):
            still = [name for j, name in enumerate(self.coords_["column"]) if j not in columns]
            notes += (f"There is no spread in column {listing(still)}, so predictions leave it out.",)
        return Description(self._data_in_words(), tuple(model), prior, notes)

    # New rows.

    def _telling(self) -> Any:
        """The columns that predictions use, as positions or as a slice of all.

        One with a single value in all rows says nothing of the class, and its variance is only the default
        prior's fallback, so it is marginalised out.
        """
        varies = self.tally_.statistics.extremes.varies
        return slice(None) if varies.all() or self.prior is not None else np.flatnonzero(varies)

    def _predictive_terms(self, posterior: Parts) -> list[Callable[[Table], Array]]:
        if GAUSSIAN not in self.prior_ or not np.size(columns := self._telling()):
            return []
        predictive = gaussian.predictive(marginal(posterior[GAUSSIAN], columns))
        return [lambda table: log_densities(predictive, table.numbers[:, columns])]

    def _drawn_terms(self, draws: Draws, table: Table) -> Iterator[Array]:
        if GAUSSIAN in self.prior_ and np.size(columns := self._telling()):
            structure, mu = self.prior_[GAUSSIAN].covariance_type, draws["mu"][..., columns]
            cov = to_blocks(structure, covariance_of(structure, draws["cov"], columns))
            classes, X = mu.shape[1], table.numbers[:, columns]
            paired = log_likelihood(mu, cov, np.tile(X, (classes, 1)), np.repeat(np.arange(classes), len(X)))
            yield paired.reshape(len(mu), classes, len(X))
