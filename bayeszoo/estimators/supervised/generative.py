"""What a generative classifier says of new rows: their class, their density, and rows of its own making."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from bayeszoo.analytic import dirichlet_multinomial, gaussian, supervised
from bayeszoo.analytic.supervised import Parts
from bayeszoo.core import options
from bayeszoo.core.gaussian.rows import members
from bayeszoo.core.options import Seed, seed_from
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.supervised import GAUSSIAN, Table, sum_levels
from bayeszoo.core.threads import serial_blas
from bayeszoo.estimators import labels
from bayeszoo.estimators.layout import as_index
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.supervised.conjugate import ConjugateClassifier


def log_shares(p: Array) -> Array:
    """A draw of a share can underflow to zero, which must not turn a zero count into NaN."""
    return np.log(np.maximum(p, np.finfo(float).tiny))


class GenerativeClassifier(ConjugateClassifier):
    """Predictions are Bayes' rule on the parts' posterior predictives."""

    # What a concept supplies.

    def _predictive_terms(self, posterior: Parts) -> list[Callable[[Table], Array]]:
        """For each part but the shares, a function from rows to (K, n) log posterior predictive densities."""
        raise NotImplementedError

    def _drawn_terms(self, draws: Draws, table: Table) -> Iterator[Array]:
        """For each of those parts, the log-likelihood (S, K, n)."""
        raise NotImplementedError

    # New rows.

    def _row_width(self) -> int:
        return len(self.coords_["class"])

    def _label_terms(self, values: Draws) -> Callable[[Table], Array]:
        """ln P(class) + ln P(levels | class), (..., K, n), at values of the shares with any leading axes."""
        shares = log_shares(values["class_p"] if self.fixed_shares_ is None else self.fixed_shares_)[
            ..., None
        ]
        if not (tables := self._tables_of_levels):
            return lambda table: np.broadcast_to(shares, (*shares.shape[:-1], len(table)))
        levels = np.zeros(
            (*values[next(iter(tables))].shape[:-1], self.schema_.level_slices(self.coords_)[-1].stop)
        )
        for name, (_, run) in tables.items():
            levels[..., run] = log_shares(values[name])
        return lambda table: shares + sum_levels(table.codes, levels)

    def _shares(self) -> Draws:
        """The posterior means of the classes' and levels' shares, which are also their predictive."""
        return {
            name: dirichlet_multinomial.mean(part)
            for name, part in self._fitted().items()
            if name == "class_p" or name in self._tables_of_levels
        }

    @cached_property
    def _matched_posterior(self) -> Parts:
        with serial_blas():
            return supervised.matched(self.prior_, self._posterior_draws())

    def _fitted(self) -> Parts:
        """What all predictions come from: the posterior in closed form, or the one that fits the draws."""
        return self._proper() if self.trace_ is None else self._matched_posterior

    def _scorer(self) -> Callable[[Table], Array]:
        """ln p(x, class | data)."""
        first, terms = self._label_terms(self._shares()), self._predictive_terms(self._fitted())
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
        if y is not None:
            rows = self._new_rows({"X": X, "y": y})
            return self._own_scores(rows) + self._row_constants(rows.given)
        check_is_fitted(self)
        with serial_blas():
            scorer = self._scorer()
        return self._each_block(
            X, lambda table: logsumexp(scorer(table), axis=0) + self._row_constants(table)
        )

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
            values = np.empty((len(label), len(self.coords_["column"])))
            predictive = gaussian.predictive(self._fitted()[GAUSSIAN])
            # Naive Bayes has a group for each column.
            groups = np.arange(len(predictive.location)).reshape(len(self.coords_["class"]), -1)
            for k, rows in members(label):
                values[rows] = np.hstack([predictive.draw(rng, len(rows), group) for group in groups[k]])
            columns |= dict(zip(self.coords_["column"], values.T, strict=True))
        return columns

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
        with serial_blas():
            columns = self._new_columns(label, rng)
        return pd.DataFrame({name: columns[name] for name in self.schema_.names}), self.classes_[label]
