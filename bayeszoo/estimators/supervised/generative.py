"""Classifiers that model the columns given the class: shares of the classes, levels, and a Gaussian part."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from bayeszoo.analytic import dirichlet_multinomial, supervised
from bayeszoo.analytic.supervised import Parts
from bayeszoo.core import options
from bayeszoo.core.counts import Counts, Dirichlet
from bayeszoo.core.errors import InputError
from bayeszoo.core.fingerprint import fingerprint, label_numbers
from bayeszoo.core.gaussian import Moments, to_blocks
from bayeszoo.core.gaussian.rows import members, simulate
from bayeszoo.core.matrices import diagonal
from bayeszoo.core.naive_bayes import events, word_counts
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.supervised import GAUSSIAN, ClassStatistics, Extremes, Table, count_levels, sum_levels
from bayeszoo.core.threads import blocks
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators import labels
from bayeszoo.estimators.base import Seed, seed_from
from bayeszoo.estimators.grouped import NOTABLE_PRIOR_SHARE, in_words
from bayeszoo.estimators.inputs import Batch, as_label, listing
from bayeszoo.estimators.labels import Coords, Labels
from bayeszoo.estimators.layout import as_index
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.statistics import StatisticsEstimator, Tally
from bayeszoo.estimators.supervised.base import Classifier

if TYPE_CHECKING:
    import pymc as pm

    from bayeszoo.models.supervised import ClassRows

_PREDICTIVE_DRAWS = 1000


def log_shares(p: Array) -> Array:
    """A draw of a share can underflow to zero, which must not turn a zero count into NaN."""
    return np.log(np.maximum(p, np.finfo(float).tiny))


class GenerativeClassifier(Classifier, StatisticsEstimator):
    """Shared variables: `class_p` (K,), and for a categorical column c the shares `p_c` (K, levels).

    Shared option: class_prior fixes `class_p`, as K probabilities in the order of `classes_` or a mapping from
    class to probability. Otherwise `class_p` has a uniform Dirichlet prior.

    `prior_` and `posterior_` map each conjugate part to its hyperparameters. The evidence, `score_samples`
    with y, and leave-one-out are about X and y together.
    """

    class_prior: Any
    prior: Any

    declared_: Labels
    fixed_shares_: Array | None

    # What a concept supplies.

    def _moments(self, rows: Encoded) -> Moments:
        raise NotImplementedError

    def _column_parts(self) -> Parts:
        """The statistics of the parts other than classes and levels."""
        raise NotImplementedError

    def _column_priors(self) -> Parts:
        """Their priors. It also adds their dimensions to `coords_`."""
        raise NotImplementedError

    def _column_variables(self) -> dict[str, tuple[str, ...]]:
        raise NotImplementedError

    def _exact_terms(self) -> list[Callable[[Table], Array]]:
        """For each of those parts, a function from rows to (K, n) log posterior predictive densities."""
        raise NotImplementedError

    def _drawn_terms(self, draws: Draws, table: Table) -> Iterator[Array]:
        """For each of those parts, the log-likelihood (S, K, n)."""
        raise NotImplementedError

    def _declare_columns(self, table: Table, rows: "ClassRows") -> None:
        raise NotImplementedError

    def _concentration(self) -> float:
        return 1.0

    # Fitting.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is (n, p), with numbers, text or categories, and y holds each row's class, (n,)."""
        return self._fit(X=X, y=y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, with the result of one `fit`. New classes may turn up; `classes` names some in advance."""
        return self._partial_fit(X=X, y=y, sample_weight=sample_weight, classes=classes)

    def _ingest(self, arguments: dict[str, Any]) -> None:
        named = [] if (classes := arguments.pop("classes", None)) is None else list(classes)
        named += list(self.class_prior.keys()) if isinstance(self.class_prior, Mapping | pd.Series) else []
        self.declared_ = tuple(map(as_label, named))
        super()._ingest(arguments)

    def _learn_columns(self, batch: Batch) -> None:
        self._require_columns(batch["X"])
        super()._learn_columns(batch)

    def _require_room(self, coords: Coords) -> None:
        classes, sizes = len(coords["class"]), [len(coords[dim]) for dim in self.schema_.level_dims]
        what = f"{classes:,} classes by {len(self.schema_.names):,} columns with {sum(sizes):,} levels"
        options.require_cells(
            classes * (len(self.schema_.names) + sum(sizes)), what, "Is y or a column an ID?"
        )

    def _statistics(self, rows: Encoded) -> ClassStatistics:
        self._require_room(rows.coords)
        table, by_class = rows.given, (rows.y, len(rows.coords["class"]), rows.weight)
        return ClassStatistics(
            np.bincount(rows.y, rows.weight, by_class[1]).astype(float),
            self._moments(rows),
            Extremes.of(table.numbers),
            count_levels(
                table.codes, sum(len(rows.coords[dim]) for dim in self.schema_.level_dims), *by_class
            ),
            events(table.counts, *by_class),
            word_counts(table.words, *by_class),
        )

    def _widen(self, statistics: ClassStatistics, old: Coords, new: Coords) -> ClassStatistics:
        if old == new:
            return statistics
        self._require_room(new)
        return statistics.widened(
            labels.positions(new["class"], old["class"]), self.schema_.level_positions(old, new)
        )

    def _merge(self, first: Tally | None, second: Tally) -> Tally:
        if first is not None and not (first.rows and second.rows):  # No rows means no classes to widen.
            return replace(first if first.rows else second, dropped=first.dropped + second.dropped)
        return super()._merge(first, second)

    def _accumulate(self, *args: Any, **kwargs: Any) -> Tally:
        tally = super()._accumulate(*args, **kwargs)
        self._require_data(tally.rows)
        coords = tally.coords | {"class": labels.ordered({*tally.coords["class"], *self.declared_})}
        return replace(tally, statistics=self._widen(tally.statistics, tally.coords, coords), coords=coords)

    def _fingerprint(self, rows: Encoded) -> float:
        """It covers X too, as the evidence does."""
        table, own = rows.given, label_numbers(rows.coords["class"])[rows.y]
        if table.codes.size:
            levels = [level for dim in self.schema_.level_dims for level in rows.coords[dim]]
            own += sum_levels(table.codes, label_numbers(levels))
        parts = [
            own,
            table.numbers,
            table.counts,
            *([] if table.words is None else [table.words.sum(axis=1)]),
        ]
        return sum(fingerprint(part, rows.weight) for part in parts if part.size)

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

    @property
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
        levels = {name: Counts(totals.levels[:, run]) for name, (_, run) in self._tables_of_levels.items()}
        return {"class_p": Counts(totals.rows), **levels, **self._column_parts()}

    def _make_prior(self) -> Parts:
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

    # New rows.

    def _label_terms(self, values: Draws) -> Callable[[Table], Array]:
        """ln P(class) + ln P(levels | class), (..., K, n), at values of the shares with any leading axes."""
        shares = log_shares(values["class_p"] if self.fixed_shares_ is None else self.fixed_shares_)[
            ..., None
        ]
        if not (tables := self._tables_of_levels):
            return lambda table: np.broadcast_to(shares, (*shares.shape[:-1], len(table)))
        levels = np.zeros((*values[next(iter(tables))].shape[:-1], self.tally_.statistics.levels.shape[1]))
        for name, (_, run) in tables.items():
            levels[..., run] = log_shares(values[name])
        return lambda table: shares + sum_levels(table.codes, levels)

    def _averaged_terms(self, draws: Draws, table: Table) -> Array:
        """The parts are independent given the data, so each is averaged over the draws by itself."""
        size, scores = len(next(iter(draws.values()))), np.zeros((len(self.coords_["class"]), len(table)))
        for part in blocks(len(table), max(2**20 // (size * len(scores)), 1)):
            for term in self._drawn_terms(draws, table[part]):
                scores[:, part] += logsumexp(term, axis=0) - np.log(size)
        return scores

    def _shares(self) -> Draws:
        """The posterior means of the classes' and levels' shares, which are also their predictive."""
        if self.trace_ is not None:
            return self._posterior_mean()
        return {
            n: dirichlet_multinomial.mean(self.solution_[n])
            for n in self.prior_
            if n == "class_p" or n in self._tables_of_levels
        }

    def _scorer(self) -> Callable[[Table], Array]:
        """ln p(x, class | data)."""
        first = self._label_terms(self._shares())
        if self.trace_ is None:
            terms = self._exact_terms()
        else:
            draws = self._posterior_draws()
            draws = {
                name: values[:: max(len(values) // _PREDICTIVE_DRAWS, 1)] for name, values in draws.items()
            }
            terms = [lambda table: self._averaged_terms(draws, table)]
        return lambda table: sum((term(table) for term in terms), first(table))

    def _class_logits(self, draws: Draws, table: Table) -> Array:
        return sum(self._drawn_terms(draws, table), self._label_terms(draws)(table))

    def _row_constants(self, table: Table) -> Array:
        """The part of ln p(x | class) that all classes share."""
        return np.zeros(len(table))

    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        return self._class_logits(draws, rows.given)[:, rows.y, np.arange(len(rows))] + self._row_constants(
            rows.given
        )

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """The log posterior predictive density (n,) of each row of X or, with y, of the row and its class."""
        check_is_fitted(self)
        scorer = self._scorer()
        if y is None:
            return self._each_block(
                X, lambda table: logsumexp(scorer(table), axis=0) + self._row_constants(table)
            )
        rows = self._new_rows({"X": X, "y": y})
        return scorer(rows.given)[rows.y, np.arange(len(rows))] + self._row_constants(rows.given)

    def _new_columns(self, label: Array, rng: np.random.Generator) -> dict[Any, Any]:
        """New values, by column name, for rows of the given classes."""
        columns, shares = {}, self._shares()
        for name, dim in zip(self.schema_.named("codes"), self.schema_.level_dims, strict=True):
            codes = np.full(len(label), min(len(self.coords_[dim]), 1) - 1)
            for k, rows in members(label) if len(self.coords_[dim]) > 1 else ():
                codes[rows] = rng.choice(
                    len(self.coords_[dim]), len(rows), p=shares[f"p_{dim.removesuffix('_level')}"][k]
                )
            columns[name] = pd.Categorical.from_codes(codes, as_index(self.coords_[dim]))
        if GAUSSIAN in self.prior_:
            size, values = (
                min(len(label), _PREDICTIVE_DRAWS),
                np.empty((len(label), len(self.coords_["column"]))),
            )
            draws = self._part_draws(GAUSSIAN, size, rng)
            mu, cov = draws["mu"], to_blocks(self.prior_[GAUSSIAN].covariance_type, draws["cov"])
            for k, rows in members(label):
                values[rows] = simulate(mu, cov, np.full(-(-len(rows) // size), k), rng).reshape(
                    -1, values.shape[1]
                )[: len(rows)]
            columns |= dict(zip(self.coords_["column"], values.T, strict=True))
        return columns

    def _part_draws(self, part: str, size: int, rng: np.random.Generator) -> Draws:
        """Draws of one part's variables, without the cost of the others."""
        if self.trace_ is not None:
            return self._posterior_draws(size, rng)
        draws = supervised.reference({part: self._proper()[part]}).draw(rng, size)
        return {name: values.reshape(size, *self._layout.shape(name)) for name, values in draws.items()}

    def sample(
        self, n_samples: int = 1, y: Any = None, random_state: Seed = None
    ) -> tuple[pd.DataFrame, Array]:
        """New rows (n_samples, p) from the posterior predictive, and their classes. `y` fixes the class."""
        check_is_fitted(self)
        rng = np.random.default_rng(seed_from(self.random_state if random_state is None else random_state))
        size, classes = options.whole("n_samples", n_samples), self.coords_["class"]
        options.require_cells(
            size * len(self.schema_.names), f"{size:,} new rows", "Ask for fewer at a time."
        )
        if y is None:
            label = rng.choice(len(classes), size, p=self.class_prior_)
        else:
            label = np.repeat(labels.encode(pd.Series([y]), "y", classes)[0], size)
        columns = self._new_columns(label, rng)
        return pd.DataFrame({name: columns[name] for name in self.schema_.names}), self.classes_[label]
