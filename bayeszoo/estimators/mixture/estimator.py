"""The mixture's options, and its fit by either twin."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayeszoo.analytic import mixture
from bayeszoo.analytic.mixture.em import MAX_ITER, TOL
from bayeszoo.core import options
from bayeszoo.core.em import unfinished
from bayeszoo.core.errors import DataWarning, InputError, listing, warn
from bayeszoo.core.gaussian import COVARIANCE_TYPES, flat_prior
from bayeszoo.core.mixture import labels
from bayeszoo.core.mixture.parameters import MixturePrior, as_components, make_prior, prior_share
from bayeszoo.core.mixture.parts import Parts, as_parts
from bayeszoo.core.mixture.rows import as_rows, informative
from bayeszoo.core.mixture.scales import Scales, measure
from bayeszoo.core.mixture.search import STARTS
from bayeszoo.core.options import Seed
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators.base import Description, Example
from bayeszoo.estimators.gaussian import covariance_dims, prior_in_words
from bayeszoo.estimators.grouped import NOTABLE_PRIOR_SHARE
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.mixture.fitted import FittedMixture
from bayeszoo.estimators.mixture.inputs import encode, given_start, require_fit
from bayeszoo.estimators.mixture.partitions import gathered, spread
from bayeszoo.estimators.mixture.selection import score_components
from bayeszoo.estimators.parts import dask_parts
from bayeszoo.estimators.rows import Encoded

if TYPE_CHECKING:
    import pymc as pm

_COLLAPSED = (
    "A component is empty, or its rows have no spread in some direction, so the prior supplies its variance "
    "there. Look for a column with few distinct values or a lone outlier, or use fewer components."
)


class GaussianMixture(FittedMixture):
    """K clusters of rows with D columns: `weight` (K,), `mu` (K, D) and `cov`. NaN is a missing cell.

    covariance_type: "full" (K, D, D), "tied" (D, D), "diag" (K, D) or "spherical" (K,).
    prior: None for a weak prior scaled to the spread within clusters, "flat" for maximum likelihood (EM only),
        or a dict with any of concentration, mean, kappa, nu and scale in weight ~ Dirichlet(concentration),
        cov ~ InverseWishart(nu, scale), mu ~ Normal(mean, cov / kappa).
    method: "gibbs" (the default), "nuts", or "analytic" for EM.
    n_init: the most short starts that EM tries before it runs the best one on.
    max_iter, tol: EM stops when its objective is estimated to be within `tol` a row of the top.
    weights_init, means_init, precisions_init: a start in scikit-learn's shapes, from which EM takes plain steps.
        Samplers never use it.

    Components are numbered by their mean in the first column, unless a start is given.
    """

    _ignored = ("y",)
    _gaps_allowed = ("X",)
    _distributed = True
    _transient = ("_batch", "_rows", "_scales", "_settings")
    _default_tune: ClassVar = {"nuts": 400, "gibbs": 300}
    # Warm-up sets the sweeps so that draws are nearly independent, and fewer serve than of NUTS.
    _first_check_draws: ClassVar[int] = 1500
    # Past this, a low effective size comes from rare trips to a minor mode, which more draws hardly cure.
    _most_check_draws: ClassVar[int] = 12_000

    prior_: MixturePrior
    #: `Rows` in memory or, while EM runs on a Dask collection, its `Parts`.
    _rows: Any = None
    _scales: Scales
    _settings: dict[str, Any]

    def __init__(
        self,
        n_components: int = 2,
        covariance_type: str = "full",
        *,
        prior: Any = None,
        n_init: int = STARTS,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.n_components, self.covariance_type, self.prior = n_components, covariance_type, prior
        self.n_init, self.max_iter, self.tol = n_init, max_iter, tol
        self.weights_init, self.means_init, self.precisions_init = weights_init, means_init, precisions_init
        self.method, self.random_state = method, random_state
        self.draws, self.tune, self.chains = draws, tune, chains

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """X is (n, D), or (n,) for one column. y is ignored; it exists for scikit-learn's pipelines.

        With a Dask DataFrame or array, EM runs its E-steps on the partitions; a sampler gathers the rows.
        """
        return self._fit(X=X, sample_weight=sample_weight)

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's most probable cluster."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.input_tags.allow_nan = "density_estimator", True
        return tags

    @staticmethod
    def _example() -> Example:
        from sklearn.datasets import load_iris

        flowers = load_iris(as_frame=True).data.iloc[:, [1, 2]]
        return Example(
            "Without being told the species, what groups do these iris flowers fall into?",
            "Anderson (1935) and Fisher (1936), as bundled with scikit-learn",
            {"X": flowers.set_axis(["sepal width", "petal length"], axis=1)},
            {"n_components": 2},
        )

    # Reading.

    def _read(self, batch: Batch, known: Coords) -> Encoded:
        return encode(batch, known)

    def _at_hand(self, arguments: dict[str, Any]) -> dict[str, Any]:
        partitions = dask_parts(arguments) if self.method_ == "analytic" else None
        return gathered(arguments) if partitions is None else {"partitions": partitions}

    def _ingest(self, arguments: dict[str, Any]) -> None:
        size = options.whole("n_components", self.n_components)
        structure = options.one_of("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        self._settings = self._em_options()
        if "partitions" in arguments:
            self._rows, census = spread(arguments["partitions"])
            self._batch, self.n_rows_, self.n_dropped_ = None, census.rows, 0
            self.coords_, self.columns_ = {"column": census.columns}, census.names
            self.fingerprint_ = census.fingerprint
        else:
            rows = self._read_all(arguments)
            self._rows = informative(as_rows(rows.y, rows.weight))
        require_fit(self._rows, size, structure, self.coords_["column"])
        self.coords_["component"] = tuple(range(size))
        self._total_weight = as_parts(self._rows).total
        self._scales = measure(self._rows, size, structure)
        self.prior_ = make_prior(self.prior, self._scales, size, structure)

    def _em_options(self) -> dict[str, Any]:
        if (tol := float(options.numbers("tol", self.tol))) < 0:
            raise InputError(f"tol must be 0 or more, but it is {self.tol!r}.")
        iterations = options.whole("max_iter", self.max_iter, least=0)
        return {"n_init": options.whole("n_init", self.n_init), "max_iter": iterations, "tol": tol}

    def _variables(self) -> dict[str, tuple[str, ...]]:
        cov = covariance_dims(self.prior_.covariance_type, ("component",))
        return {"weight": ("component",), "mu": ("component", "column"), "cov": cov}

    def _observed(self, rows: Encoded) -> tuple[str, tuple[str, ...]]:
        return "X", ("column",)

    # EM.

    def _solve(self) -> mixture.Fit:
        start = given_start(
            self.prior_, self._scales, self.weights_init, self.means_init, self.precisions_init
        )
        rng = np.random.default_rng(self.seed_)
        found = mixture.fit(self._rows, self.prior_, self._scales, rng, start, **self._settings)
        if not found.converged:
            self.doubts_ += (unfinished(len(found.history) - 1),)
        return found

    def _infer(self, trace: Trace | None = None) -> None:
        super()._infer(trace)
        if isinstance(self._rows, Parts):
            # A fitted model needs no cluster, and takes none of its memory.
            self._point_estimates()  # They are kept, since they need the rows.
            self._rows = None

    def _warned(self) -> Self:
        if self.solution_ is not None and self.solution_.collapsed:
            warn(DataWarning(_COLLAPSED))
        return super()._warned()

    def _reference(self) -> Reference:
        return mixture.reference(self.prior_, self.solution_.moments)

    def _climb_from(self, estimate: Draws, prior: MixturePrior, nats: float = np.inf) -> mixture.Fit:
        """The nearest mode under a prior, with the same labels."""
        start = as_components(prior.covariance_type, estimate)
        return mixture.refit(self._rows, prior, self._scales, start, nats)

    @cached_property
    def _modal_estimates(self) -> dict[str, Draws]:
        flat = MixturePrior(1.0, flat_prior(self.prior_.covariance_type, *self.means_.shape))
        result = {}
        for name, prior in (("mle", flat), ("map", self.prior_)):
            result[name] = {key: np.full_like(values, np.nan) for key, values in self._estimate.items()}
            if self.solution_ is not None and prior.is_proper == self.prior_.is_proper:
                result[name] = self._estimate
            elif self.solution_ is None or self.solution_.converged:
                # The rows may have changed since the fit, or the likelihood may have no maximum.
                with suppress(InputError):
                    if not isinstance(self._rows, Parts):
                        self._fitted_rows()
                    result[name] = self._climb_from(self._estimate, prior).estimate
        return result

    def _point_estimates(self) -> tuple[Draws, Draws]:
        return self._modal_estimates["mle"], self._modal_estimates["map"]

    def __getstate__(self) -> dict[str, Any]:
        # These need the rows, which stay behind.
        kept = {"_modal_estimates": self._modal_estimates} if self.__sklearn_is_fitted__() else {}
        return super().__getstate__() | kept

    # Sampling.

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models import mixture, nuts

        sampling.require_room(sum(map(self._layout.size, self._layout.variables)))
        if self.method_ == "gibbs":
            return mixture.sample_gibbs(self._rows, self.prior_, sampling)
        return nuts.sample(mixture.target(self._rows, self.prior_, self._scales, sampling.seed), sampling)

    def _keep(self, trace: Trace) -> None:
        size, structure = next(iter(trace.draws.values())).shape[:2], self.prior_.covariance_type
        draws, mode, doubts = self._layout.shaped(trace.draws, size), np.zeros(size, dtype=int), trace.doubts
        if self._is_valid(draws):
            draws = labels.align(structure, draws)
            mode = labels.modes(structure, draws)
        if mode.any():
            shares = ", ".join(f"{share:.0%}" for share in np.bincount(mode.ravel()) / mode.size)
            doubts += (
                f"The posterior is multimodal: beyond label switching, the draws fall into {mode.max() + 1} "
                f"different modes ({shares}). summary() and predict() describe the first; modes_ lists them all. "
                "Fewer components or a simpler covariance_type may give one answer.",
            )
        super()._keep(replace(trace, draws=draws, stats=trace.stats | {"mode": mode}, doubts=doubts))

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models import mixture

        return mixture.model(as_rows(rows.y, rows.weight), self.prior_, self.coords_["column"])

    def _describe(self) -> Description:
        prior, notes = self.prior_, []
        if self.solution_ is not None and self.solution_.collapsed:
            notes.append(_COLLAPSED)
        share = prior_share(prior, self._estimate, self._total_weight, self.trace_ is None)
        if heavy := np.flatnonzero(share > NOTABLE_PRIOR_SHARE).tolist():
            notes.append(
                f"The prior supplies up to {share[heavy].max():.0%} of a variance in component {listing(heavy)}. "
                "If that cluster is tighter than the rest, lower prior['scale']."
            )
        weights = f"weight ~ Dirichlet({prior.concentration:g})" if prior.is_proper else "flat in weight"
        return Description(
            self._data_in_words(),
            (
                f"z ~ Categorical(weight), over {prior.size} components",
                f"x ~ Normal(mu[z], cov[z]), with {prior.covariance_type} covariance",
            ),
            (weights, *prior_in_words(prior.shared)),
            tuple(notes),
        )

    def _score_components(
        self, X: Any, counts: list[int], folds: int | None, rng: np.random.Generator, **choices: Any
    ) -> tuple[pd.DataFrame, dict[str, str]]:
        """The table and criteria of `bz.select_components`."""
        return score_components(self, X, counts, folds, rng, **choices)
