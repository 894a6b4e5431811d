"""The questions that a fitted topic model answers, whichever twin made it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core import options
from bayeszoo.core.errors import DataWarning, InputError, listing, warn
from bayeszoo.core.lda import scoring
from bayeszoo.core.lda.corpus import count_tokens
from bayeszoo.core.lda.draws import dirichlet_in_place, draw_tokens
from bayeszoo.core.lda.sampled import Sampled
from bayeszoo.core.lda.topics import Topics, reproduced, top_indices
from bayeszoo.core.options import Seed, interval_columns, interval_levels, seed_from
from bayeszoo.core.records import Array
from bayeszoo.estimators.base import Estimator
from bayeszoo.estimators.labels import positions
from bayeszoo.estimators.layout import as_index
from bayeszoo.estimators.lda import documents
from bayeszoo.estimators.lda.documents import Documents
from bayeszoo.estimators.lda.vocabulary import Filter


class FittedTopics(Estimator):
    """The results half of `LatentDirichletAllocation`: K topics, V words and D training documents."""

    filter_: Filter
    sampled_: Sampled | None
    n_tokens_: int
    _counts: sparse.csr_array

    @property
    def _topics(self) -> Topics:
        check_is_fitted(self)
        return self.solution_ if self.sampled_ is None else self.sampled_.topics

    @property
    def _twin_name(self) -> str:
        return "variational EM" if self.sampled_ is None else "sampling"

    @property
    def words_(self) -> Array:
        """The vocabulary (V,), in the order of the columns of `components_`."""
        check_is_fitted(self)
        return np.array(self.coords_["word"], dtype=object)

    @cached_property
    def topic_word_(self) -> Array:
        """The posterior mean of P(word | topic), (K, V). Each row sums to 1."""
        table = self._topics.mean()
        table /= table.sum(axis=1, keepdims=True)
        return table

    @property
    def components_(self) -> Array:
        """As in scikit-learn: the prior plus the expected count of each word in each topic, (K, V)."""
        return self.topic_word_ * self._topics.sizes[:, None]

    @property
    def doc_topic_(self) -> Array:
        """The posterior mean topic mix of each training document, (D, K)."""
        mixes = self._topics.doc_topic.astype(float)
        return mixes / mixes.sum(axis=1, keepdims=True)

    @property
    def doc_topic_prior_(self) -> Array:
        """The document prior (K,), as given or as learnt."""
        return self._topics.doc_topic_prior

    @property
    def topic_word_prior_(self) -> float:
        """The Dirichlet concentration of every word in a topic."""
        return self.prior_.topic_word

    @property
    def _shares(self) -> Array:
        tokens = np.maximum(self._topics.sizes - self._topics.shape[1] * self.prior_.topic_word, 0)
        return tokens / tokens.sum()

    @cached_property
    def reproduced_(self) -> Array | None:
        """Whether every other chain found each topic again, (K,). None without a second chain."""
        topics, run = self._topics, self.sampled_
        if run is None or len(run.matched) < 2:
            return None
        return reproduced(topics, run.matched.min(axis=0))

    # The topics.

    def _top(self, n: int) -> Array:
        return top_indices(self.topic_word_, options.whole("n", n))

    def top_words(self, n: int = 10) -> list[list[Any]]:
        """The `n` most probable words of each topic, best first."""
        return self.words_[self._top(n)].tolist()

    def word_intervals(self, n: int = 10, ci_prob: float = 0.89) -> pd.DataFrame:
        """P(word | topic) for the top words, indexed by (topic, word): mean, sd and an equal-tailed interval.

        The interval is that of the Beta distribution with this mean and sd. It holds within the mode that the
        fit found; `topics()` says whether another chain found that mode too.
        """
        top, levels = self._top(n), interval_levels(ci_prob)
        mean, variance = (
            np.take_along_axis(t, top, 1).ravel() for t in (self.topic_word_, self._topics.variance())
        )
        strength = mean * (1 - mean) / np.maximum(variance, 1e-300) - 1
        low, high = np.where(
            mean < 1, stats.beta.ppf(levels[:, None], mean * strength, (1 - mean) * strength), 1
        )
        rows = np.repeat(np.arange(len(top)), top.shape[1]), self.words_[top.ravel()]
        lb, ub = interval_columns(ci_prob)
        return pd.DataFrame(
            {"mean": mean, "sd": np.sqrt(variance), lb: low, ub: high},
            pd.MultiIndex.from_arrays(rows, names=["topic", "word"]),
        )

    def topics(self, n: int = 10) -> pd.DataFrame:
        """One row for each topic: its share of the tokens and its `n` top words.

        With two chains or more, `similarity` is its Bhattacharyya coefficient with its partner in the least
        alike chain, and `reproduced` says whether it was found again in all of them.
        """
        table = pd.DataFrame({"share": self._shares}).rename_axis("topic")
        if self.sampled_ is not None and self.reproduced_ is not None:
            table = table.assign(similarity=self.sampled_.matched.min(axis=0), reproduced=self.reproduced_)
        return table.assign(words=[" ".join(map(str, words)) for words in self.top_words(n)])

    def top_documents(self, topic: int, n: int = 10) -> pd.Series:
        """The `n` training documents with the largest share of a topic: that share, by document label."""
        if options.whole("topic", topic, least=0) >= self._topics.shape[0]:
            raise InputError(f"topic must be from 0 to {self._topics.shape[0] - 1}, but it is {topic}.")
        shares = self.doc_topic_[:, topic]
        top = top_indices(shares[None], options.whole("n", n))[0]
        return pd.Series(
            shares[top], as_index(self.coords_["document"])[top].rename("document"), name="share"
        )

    def coherence(self, X: Any = None, n: int = 10) -> Array:
        """Each topic's NPMI coherence (K,), from -1 to 1, over the pairs of its `n` top words.

        Words co-occur when they share a document of X, by default those of the last `fit` or
        `partial_fit`. A pair that never does scores -1.
        """
        if (top := self._top(n)).shape[1] < 2:
            raise InputError("Coherence needs a pair of words: n and the vocabulary must be at least 2.")
        if X is None and not hasattr(self, "_counts"):
            raise InputError(
                "A loaded or distributed fit does not hold its corpus. Pass the reference documents as X."
            )
        return scoring.coherence(
            top, self._counts if X is None else self._encode(documents.read(X), quiet=True)
        )

    # New documents.

    def _encode(self, found: Documents, quiet: bool = False) -> sparse.csr_array:
        """New documents' counts under the fit's vocabulary."""
        check_is_fitted(self)
        words, width = self.coords_["word"], self.filter_.width or len(self.coords_["word"])
        named = getattr(self, "feature_names_in_", words)
        if found.words is None:
            if found.counts.shape[1] != width:
                raise InputError(
                    f"X has {found.counts.shape[1]} features, but {type(self).__name__} is expecting {width} "
                    "features as input. Count the words with the vocabulary of the fit."
                )
            found = replace(found, words=tuple(named) if len(named) == width else tuple(range(width)))
        elif found.kind != "counts" and not any(isinstance(word, str) for word in words):
            raise InputError("This model was fitted to unnamed counts. Pass counts, or fit with vocabulary=.")
        counts = found.under(words)
        if not quiet and counts.sum() < found.counts.sum():
            self._report_unknown(found)
        return counts

    def _report_unknown(self, found: Documents) -> None:
        assert found.words is not None
        tokens = found.counts.sum(axis=0)
        unknown = np.flatnonzero((positions(found.words, self.coords_["word"]) < 0) & (tokens > 0))
        unknown = unknown[~self.filter_.stops(tuple(found.words[index] for index in unknown))]
        if len(unknown):
            names = [found.words[index] for index in unknown[np.argsort(-tokens[unknown], kind="stable")]]
            warn(
                DataWarning(
                    f"Dropped {tokens[unknown].sum():,} of {tokens.sum():,} tokens, whose words are not in the "
                    f"fit's vocabulary: {listing(names, 5)}."
                )
            )

    def _mixes(self, counts: sparse.csr_array) -> Array:
        return scoring.topic_mixes(counts, self.topic_word_.T, self.doc_topic_prior_)

    def _informed(self, mixes: Array) -> Array:
        """Whether each mix (n, K) says more than the prior's, which a document without a known word gets."""
        prior = self.doc_topic_prior_ / self.doc_topic_prior_.sum()
        return (len(prior) == 1) | ~np.isclose(mixes, prior, rtol=1e-4, atol=0).all(axis=1)

    def _completion(self, counts: sparse.csr_array) -> Array:
        return scoring.completion(counts, self.topic_word_.T, self.doc_topic_prior_)

    def transform(self, X: Any) -> Array:
        """The topic mix (n, K) of each document, under the posterior mean of the topics.

        It uses no random numbers and treats each document alone. Words outside the vocabulary are dropped, and
        counted in a DataWarning. A document with no known word gets the prior's mean.
        """
        return self._mixes(self._encode(documents.read(X)))

    def score_samples(self, X: Any) -> Array:
        """Each document's log probability (n,) by completion: each half is predicted from the other half."""
        return self._completion(self._encode(documents.read(X)))

    def score(self, X: Any, y: Any = None) -> float:
        """The sum of `score_samples`."""
        return float(self.score_samples(X).sum())

    def perplexity(self, X: Any) -> float:
        """exp(-`score` per known token): lower is better. It is a real prediction, not a variational bound."""
        counts = self._encode(documents.read(X))
        if not counts.nnz:
            raise InputError("X has no word of the fit's vocabulary, so there is nothing to predict.")
        return float(np.exp(-self._completion(counts).sum() / counts.sum()))

    def sample(self, n_samples: int = 1, length: int | None = None, random_state: Seed = None) -> Any:
        """New documents of `length` tokens, by default the training mean, from the posterior mean of the topics.

        They are token lists, or, if the model was fitted to counts, a sparse array with the columns of those counts.
        """
        topics, words = self._topics.shape
        usual = max(1, round(self.n_tokens_ / len(self.coords_["document"])))
        rows, length = (
            options.whole("n_samples", n_samples),
            usual if length is None else options.whole("length", length),
        )
        options.require_cells(rows * max(length, topics), f"{rows:,} documents", "Sample them in parts.")
        rng = np.random.default_rng(self.seed_ if random_state is None else seed_from(random_state))
        mixes, lengths = (
            dirichlet_in_place(np.tile(self.doc_topic_prior_, (rows, 1)), rng),
            np.full(rows, length),
        )
        tokens = draw_tokens(self.topic_word_, mixes, lengths, rng)
        if self.filter_.kind == "counts":
            width = self.filter_.width or words
            columns = positions(self.coords_["word"], tuple(getattr(self, "feature_names_in_", range(width))))
            return count_tokens(columns[tokens], lengths, width)
        return self.words_[tokens].reshape(rows, length).tolist()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names (K,) of `transform`'s columns: topic_0, topic_1, ..."""
        return np.array([f"topic_{k}" for k in range(self._topics.shape[0])], dtype=object)
