"""Naive Bayes: y ~ Categorical(class_p), and the columns are independent given y."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.analytic import dirichlet_multinomial, gaussian, naive_bayes
from bayeszoo.analytic.supervised import Parts
from bayeszoo.core import naive_bayes as shared
from bayeszoo.core import options
from bayeszoo.core.counts import Dirichlet, Events, Gamma, default_rate, log_factorial
from bayeszoo.core.errors import InputError, listing, nearest
from bayeszoo.core.gaussian import Moments
from bayeszoo.core.options import Seed
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.supervised import GAUSSIAN, Extremes, Table
from bayeszoo.estimators.base import Description, Example
from bayeszoo.estimators.gaussian import base_prior, chosen_prior, prior_in_words
from bayeszoo.estimators.grouped import in_words
from bayeszoo.estimators.inputs import Batch, as_label
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.supervised.columns import (
    Documents,
    Predictors,
    Schema,
    kinds_of,
    names_of,
    word_kinds,
)
from bayeszoo.estimators.supervised.generative import GenerativeClassifier, log_shares

if TYPE_CHECKING:
    from bayeszoo.models.supervised import ClassRows

KINDS = ("categorical", "real", "count", "words")


class NaiveBayes(GenerativeClassifier):
    """A classifier for any mix of columns. A gap, or a level that the fit has not seen, is marginalised out.

    Text and categories have the shares `p_<column>` (K, levels); numbers with at most two values the shares
    `p` (K, B, 2) of their low and high one; other numbers a mean `mu` and variance `cov` (K, D); counts a
    Poisson `rate` (K, Q); and the columns of a sparse X are words, with the shares `word_p` (K, V), unless
    they are plainly measurements. A column with one value in all rows is left out of predictions.

    concentration: the Dirichlet prior of every share of a level or a word, as scikit-learn's alpha.
    class_prior: fixed shares of the classes, in sorted order or as a mapping. By default they are learnt.
    kinds: "categorical", "real", "count" or "words", for all columns or as a mapping for some. `kinds_` holds
        what each column was taken for.
    prior: for real columns: None for a weak prior in their units, "flat", or a dict with any of mean, kappa, nu
        and scale, each fitting (K, D), in cov ~ InverseGamma(nu / 2, scale / 2), mu ~ Normal(mean, cov / kappa).
    missing: applies to y alone.
    """

    #: Which of the columns of numbers have at most two values.
    binary_: Array

    _gaps_allowed: ClassVar[tuple[str, ...]] = ("X",)

    def __init__(
        self,
        concentration: float = 1.0,
        class_prior: Any = None,
        *,
        kinds: Any = None,
        prior: Any = None,
        missing: str = "error",
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.concentration, self.class_prior, self.kinds = concentration, class_prior, kinds
        self.prior, self.missing = prior, missing
        self.method, self.draws, self.tune, self.chains = method, draws, tune, chains
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @staticmethod
    def _example() -> Example:
        from sklearn.datasets import load_wine

        wine = load_wine(as_frame=True)
        colour = pd.cut(wine.data["color_intensity"], [0, 4, 6, 14], labels=["pale", "medium", "deep"])
        return Example(
            "Do alcohol, proline and a rough grade of colour tell which of three cultivars a wine was made from?",
            "Forina and others, PARVUS, as bundled with scikit-learn",
            {
                "X": wine.data[["alcohol", "proline"]].assign(colour=colour),
                "y": wine.target.map(dict(enumerate("ABC"))).rename("cultivar"),
            },
        )

    # Reading.

    def _batch_of(self, arguments: dict[str, Any]) -> Predictors:
        batch = super()._batch_of(arguments)
        has_words = hasattr(self, "schema_") and len(self.schema_.places["words"])
        return Documents(batch.tables) if has_words else batch

    def _learn_columns(self, batch: Batch) -> None:
        self._require_columns(X := batch["X"])
        names = names_of(X)
        if self.kinds is not None and not isinstance(self.kinds, Mapping):
            self.schema_ = Schema(names, (options.one_of("kinds", self.kinds, KINDS),) * len(names))
            return
        kinds = dict(zip(names, word_kinds(X) if sparse.issparse(X) else kinds_of(X), strict=True))
        for name, kind in (self.kinds or {}).items():
            if as_label(name) not in kinds:
                raise InputError(f"kinds names {name!r}, which is not a column of X. {nearest(name, names)}")
            kinds[as_label(name)] = options.one_of(f"kinds[{name!r}]", kind, KINDS)
        self.schema_ = Schema(names, tuple(kinds.values()))

    def _moments(self, rows: Encoded) -> Moments:
        return shared.cell_moments(rows.given.numbers, rows.y, len(rows.coords["class"]), rows.weight)

    def _reals(self, table: Table) -> Array:
        return table.numbers[:, ~self.binary_] if self.binary_.any() else table.numbers

    def _high(self, table: Table) -> Array:
        return shared.share_high(
            table.numbers if self.binary_.all() else table.numbers[:, self.binary_], self._extremes
        )

    # The twins.

    def _concentration(self) -> float:
        value = float(options.positive("concentration", self.concentration))
        if not 1e-30 <= value <= 1e30:
            raise InputError(f"concentration must lie between 1e-30 and 1e30, but it is {value:g}.")
        return value

    @property
    def _extremes(self) -> Extremes:
        """Of the two-valued columns."""
        return Extremes(*(values[self.binary_] for values in vars(self.tally_.statistics.extremes).values()))

    def _column_parts(self) -> Parts:
        totals, classes = self.tally_.statistics, len(self.coords_["class"])
        reals, binaries = (
            shared.choose_columns(totals.moments, classes, c) for c in (~self.binary_, self.binary_)
        )
        two_valued = shared.binary_counts(binaries, classes, self._extremes)
        return {GAUSSIAN: reals, "p": two_valued, "rate": totals.events, "word_p": totals.words}

    def _column_priors(self) -> Parts:
        schema, classes, concentration = self.schema_, len(self.coords_["class"]), self._concentration()
        undecided = np.array([schema.kinds[j] == "number" for j in schema.places["numbers"]], dtype=bool)
        self.binary_ = undecided & ~self.tally_.statistics.extremes.many
        numbers = list(zip(schema.named("numbers"), self.binary_, strict=True))
        self.coords_ = self.coords_ | {
            "column": tuple(name for name, binary in numbers if not binary),
            "binary_column": tuple(name for name, binary in numbers if binary),
            "value": ("low", "high"),
            "count_column": schema.named("counts"),
            "word": schema.named("words"),
        }
        priors: Parts = {}
        if columns := len(self.coords_["column"]):
            chosen = self.prior
            if isinstance(chosen, Mapping):
                shape = classes, columns
                cells = {k: options.numbers(f"prior[{k!r}]", v, shape).ravel() for k, v in chosen.items()}
                chosen = {k: v[:, None] if k in ("mean", "scale") else v for k, v in cells.items()}
            base = shared.column_priors(self._parts[GAUSSIAN], classes, base_prior(chosen))
            priors[GAUSSIAN] = chosen_prior(chosen, base)
        if (totals := self._parts["rate"]).count.size:
            rates = [
                default_rate(Events(*pair), np.ones(classes))
                for pair in zip(totals.count.T, totals.exposure.T, strict=True)
            ]
            priors["rate"] = Gamma(np.ones_like(totals.count), np.transpose(rates))
        for name in ("p", "word_p"):
            if (counts := self._parts[name].counts).size:
                priors[name] = Dirichlet(np.full(counts.shape, concentration))
        return priors

    def _column_variables(self) -> dict[str, tuple[str, ...]]:
        inner = {"p": ("binary_column", "value"), "rate": ("count_column",), "word_p": ("word",)}
        reals = dict.fromkeys(("mu", "cov") if GAUSSIAN in self.prior_ else (), ("class", "column"))
        return reals | {name: ("class", *dims) for name, dims in inner.items() if name in self.prior_}

    def _declare_columns(self, table: Table, rows: "ClassRows") -> None:
        from bayeszoo.models import naive_bayes

        if table.words is not None:
            options.require_cells(
                int(np.prod(table.words.shape)), "A row-by-row model of the words", "Use fewer rows."
            )
        naive_bayes.declare_columns(
            self.prior_, replace(table, numbers=self._reals(table)), self._high(table), rows
        )

    # Results.

    @property
    def kinds_(self) -> dict[Any, str]:
        """What each column was taken for: one of `KINDS`, or "binary"."""
        numbers = dict(
            zip(self.schema_.named("numbers"), np.where(self.binary_, "binary", "real").tolist(), strict=True)
        )
        return dict(zip(self.schema_.names, self.schema_.kinds, strict=True)) | numbers

    def _describe(self) -> Description:
        families = {
            "real": "Normal(mu[y], cov[y])",
            "binary": "Bernoulli(p[y])",
            "categorical": "Categorical(p_column[y])",
            "count": "Poisson(rate[y])",
            "words": "Multinomial(length, word_p[y]), together",
        }
        kinds, model, prior = self.kinds_, ["y ~ Categorical(class_p)"], self._shared_priors_in_words()
        for kind, family in families.items():
            if names := [name for name, own in kinds.items() if own == kind]:
                model.append(f"{listing(names)} | y ~ {family}")
        if GAUSSIAN in self.prior_:
            prior += prior_in_words(self.prior_[GAUSSIAN])
        if "rate" in self.prior_:
            prior += (f"rate ~ Gamma(shape = 1, rate = {in_words(self.prior_['rate'].rate)})",)
        return Description(self._data_in_words(), tuple(model), prior, self._class_notes())

    # New rows.

    # A column with one value in the fit says nothing of the class. Its factor would only reflect how far each
    # class's rows outweigh the prior, and so favour the large classes. Predictions treat it as a gap.

    def _telling_reals(self, table: Table) -> Array:
        varies, reals = self.tally_.statistics.extremes.varies[~self.binary_], self._reals(table)
        return reals if varies.all() or self.prior is not None else np.where(varies, reals, np.nan)

    def _telling_counts(self, table: Table) -> Array:
        occurs = self._parts["rate"].count.any(axis=0)
        return table.counts if occurs.all() else np.where(occurs, table.counts, np.nan)

    def _telling_log_p(self, p: Array) -> Array:
        return log_shares(p) * self._extremes.varies[:, None]

    def _predictive_terms(self, posterior: Parts) -> list[Callable[[Table], Array]]:
        terms = []
        if GAUSSIAN in posterior:
            cells = gaussian.predictive(posterior[GAUSSIAN])
            terms.append(lambda table: naive_bayes.log_reals(cells, self._telling_reals(table)))
        if "p" in posterior:
            log_p = self._telling_log_p(dirichlet_multinomial.mean(posterior["p"]))
            terms.append(lambda table: shared.log_binaries(log_p, self._high(table)))
        if "rate" in posterior:
            terms.append(lambda table: naive_bayes.log_counts(posterior["rate"], self._telling_counts(table)))
        if "word_p" in posterior:
            words = naive_bayes.WordPredictive(posterior["word_p"].concentration)
            terms.append(lambda table: words.log_sequences(table.words))
        return terms

    def _drawn_terms(self, draws: Draws, table: Table) -> Iterator[Array]:
        if GAUSSIAN in self.prior_:
            for j, x in enumerate(self._telling_reals(table).T):
                mu, variance = draws["mu"][..., j, None], draws["cov"][..., j, None]
                yield np.where(
                    np.isnan(x), 0.0, -((x - mu) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
                )
        if "p" in self.prior_:
            yield shared.log_binaries(self._telling_log_p(draws["p"]), self._high(table))
        if "rate" in self.prior_:
            counts = self._telling_counts(table)
            seen, counts = ~np.isnan(counts), np.nan_to_num(counts)
            yield (
                np.log(draws["rate"]) @ counts.T - draws["rate"] @ seen.T - log_factorial(counts).sum(axis=1)
            )
        if "word_p" in self.prior_:
            used = np.unique(table.words.indices)
            yield log_shares(draws["word_p"][..., used]) @ table.words[:, used].toarray().T

    def _row_constants(self, table: Table) -> Array:
        return super()._row_constants(table) if table.words is None else shared.log_orderings(table.words)

    def _new_columns(self, label: Array, rng: np.random.Generator) -> dict[Any, Any]:
        columns, posterior = super()._new_columns(label, rng), self._fitted()
        if "p" in posterior:
            high = (
                rng.random((len(label), self.binary_.sum()))
                < dirichlet_multinomial.mean(posterior["p"])[label, :, 1]
            )
            values = np.where(high, self._extremes.high, self._extremes.low)
            columns |= dict(zip(self.coords_["binary_column"], values.T, strict=True))
        if "rate" in posterior:
            rates = rng.gamma(posterior["rate"].shape[label], 1 / posterior["rate"].rate[label])
            columns |= dict(zip(self.coords_["count_column"], rng.poisson(rates).T, strict=True))
        if "word_p" in posterior:
            # The model takes a document's length as given, so new ones get the average.
            totals, own = self.tally_.statistics, Dirichlet(posterior["word_p"].concentration[label])
            length = round(totals.words.counts.sum() / totals.rows.sum())
            words = rng.multinomial(length, dirichlet_multinomial.draw(own, rng, 1)[0])
            columns |= dict(zip(self.coords_["word"], words.T, strict=True))
        return columns
