"""Fit the topic model by either twin."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.utils.metaestimators import available_if

from bayeszoo.analytic.lda import fit as variational
from bayeszoo.analytic.lda import online
from bayeszoo.analytic.lda.shards import InMemory, Shards
from bayeszoo.core import em, options
from bayeszoo.core.errors import InputError
from bayeszoo.core.lda.sampled import from_draws
from bayeszoo.core.options import Seed
from bayeszoo.core.records import Array
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators.base import Example
from bayeszoo.estimators.inputs import in_memory
from bayeszoo.estimators.labels import Labels
from bayeszoo.estimators.lda import documents, selection, settings
from bayeszoo.estimators.lda.example import docstrings
from bayeszoo.estimators.lda.partitions import Partitions
from bayeszoo.estimators.lda.summary import SMALL, SummarisedTopics
from bayeszoo.estimators.lda.vocabulary import Census, choose_words, more_words
from bayeszoo.estimators.parts import is_dask

if TYPE_CHECKING:
    import pymc as pm


class LatentDirichletAllocation(TransformerMixin, SummarisedTopics):
    """Topics in a collection of texts, and which of them a second run finds again.

    n_components: the number of topics, K. They are numbered from the largest.
    doc_topic_prior: the Dirichlet concentration of a document's mix, a number or K of them. If it is not
        given, one for each topic is learnt.
    topic_word_prior: the Dirichlet concentration of every word in a topic.
    stop_words: "english", a list, or None. "auto" is "english" for raw text and None otherwise.
    min_df, max_df: drop words in fewer or more documents than this number, or share if it is a float. By default
        raw text loses its rarest words and function words, and other input loses none.
    sweeps: Gibbs sweeps a chain, warm-up included; `tune` of them, by default half, are warm-up. The
        default is 500, and more below 200,000 tokens: up to 500 of warm-up and 2,000 after it.
    trace_megabytes: the memory for stored draws. Up to `draws` (500) a chain are kept, and at least one.
    max_iter, tol: variational EM stops after so many passes, or when its bound can gain less than tol a token.
    total_samples: for partial_fit, the size of the whole corpus, if its documents come by more than once.
    """

    _transient: ClassVar = ("_counts",)
    _ignored = ("y",)
    _distributed = True

    def __init__(
        self,
        n_components: int = 10,
        doc_topic_prior: Any = None,
        topic_word_prior: float = 0.01,
        *,
        stop_words: Any = "auto",
        min_df: float | None = None,
        max_df: float | None = None,
        sweeps: int | None = None,
        trace_megabytes: float = 40,
        max_iter: int = 300,
        tol: float = 1e-3,
        total_samples: int | None = None,
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 2,
        random_state: Seed = None,
    ) -> None:
        self.n_components, self.total_samples = n_components, total_samples
        self.doc_topic_prior, self.topic_word_prior = doc_topic_prior, topic_word_prior
        self.stop_words, self.min_df, self.max_df = stop_words, min_df, max_df
        self.sweeps, self.trace_megabytes, self.max_iter, self.tol = sweeps, trace_megabytes, max_iter, tol
        self.method, self.draws, self.tune, self.chains = method, draws, tune, chains
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, vocabulary: Iterable[Any] | None = None) -> Self:
        """X holds D documents: raw texts, lists of tokens, or counts (D, V), sparse or dense.

        The index of a Series or DataFrame, or the keys of a dict, label the documents. A DataFrame's columns,
        or `vocabulary` (V,), name the words of a table of counts. `y` is ignored.

        X may be a Dask array, Series, DataFrame or Bag. With method="analytic" its partitions stay on the workers.
        """
        return self._fit(X=X, vocabulary=vocabulary)

    def fit_transform(self, X: Any, y: Any = None, vocabulary: Iterable[Any] | None = None) -> Array:
        """`fit`, then `transform` of the same documents, (D, K), which are read only once."""
        self.fit(X, vocabulary=vocabulary)
        if hasattr(self, "_counts"):
            return self._mixes(self._counts)
        return self._mixes(self._encode(documents.read(X), quiet=True))

    @available_if(lambda self: self.method in ("auto", "analytic"))
    def partial_fit(self, X: Any, y: Any = None, vocabulary: Iterable[Any] | None = None) -> Self:
        """Update the topics with more documents, by online variational EM, whichever twin fitted them so far.

        A new word in texts or token lists joins the vocabulary once all the documents so far take it past the
        cut-offs. `doc_topic_` then holds the documents of this call.
        """
        with self._all_or_nothing():
            fitted = self.__sklearn_is_fitted__()
            self._prepare()
            self.method_ = "analytic"
            population = (
                None if self.total_samples is None else options.whole("total_samples", self.total_samples)
            )
            if fitted:
                before = self._ingest_more(documents.read(X, vocabulary))
                self.solution_ = online.update(self.prior_, before, self._counts, population)
                self.sampled_, self.trace_, self.diagnostics_ = None, None, None
            else:
                self._ingest(self._at_hand({"X": X, "vocabulary": vocabulary}))
                self._infer()
            self.doubts_ = (
                "Online updates have no test of convergence. Watch the perplexity of held-out documents.",
            )
        return self

    def to_pymc(self, X: Any, y: Any = None, vocabulary: Iterable[Any] | None = None) -> "pm.Model":
        """Take `fit`'s arguments, and return the plain token-by-token PyMC model, to sample or to extend."""
        from bayeszoo.models.lda.model import model

        draft = self._draft(X, vocabulary)
        return model(draft.prior_, draft._counts, draft.coords_)

    def gibbs_step(
        self, model: "pm.Model", X: Any, vocabulary: Iterable[Any] | None = None, sweeps: int = 10
    ) -> Any:
        """The collapsed Gibbs step for `model = to_pymc(X)`, to pass to `pm.sample(step=..., cores=1)`."""
        from bayeszoo.models.lda.step import CollapsedGibbs

        draft = self._draft(X, vocabulary)
        variables = [model[name] for name in draft._variables()]
        return CollapsedGibbs(
            variables, draft.prior_, draft._counts, sweeps=options.whole("sweeps", sweeps), model=model
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.string = True
        return tags

    @staticmethod
    def _example() -> Example:
        return Example(
            "Can the subjects of three libraries be told from the words of their documentation alone?",
            "docstrings of NetworkX, Matplotlib and scikit-learn, as installed",
            {"X": docstrings()},
            {"n_components": 3, "topic_word_prior": 0.1},
        )

    # The data.

    def _draft(self, X: Any, vocabulary: Iterable[Any] | None) -> Self:
        """A copy that has read the data and built the prior, from which `_twin` fits."""
        draft = clone(self)
        draft._prepare()
        draft._ingest({"X": in_memory(X), "vocabulary": vocabulary})
        return draft

    def _at_hand(self, arguments: dict[str, Any]) -> dict[str, Any]:
        stays = self.method_ == "analytic" and is_dask(arguments["X"])
        return arguments if stays else super()._at_hand(arguments)

    def _hold(self, counts: sparse.csr_array | Shards, labels: Labels, words: Labels) -> None:
        if isinstance(counts, Shards):
            self.__dict__.pop("_counts", None)
            self._shards, lengths = counts, counts.lengths
        else:
            self._counts, lengths = counts, counts @ np.ones(len(words), np.int32)
        self.n_rows_, self.n_tokens_ = len(lengths), int(lengths.sum())
        self.n_empty_ = int(np.sum(lengths == 0))
        self.coords_ = {"topic": tuple(range(self.prior_.topics)), "word": words, "document": labels}

    def _ingest(self, arguments: dict[str, Any]) -> None:
        self.prior_, X, vocabulary = settings.prior_of(self), arguments["X"], arguments["vocabulary"]
        found = Partitions(X, vocabulary) if is_dask(X) else documents.read(X, vocabulary)
        census = found.census if isinstance(found, Partitions) else Census.of(found)
        if not census.frequency.any():
            raise InputError(
                f"Every document is empty: X has 0 tokens in {len(census.frequency)} feature(s)."
            )
        words, self.filter_ = choose_words(census, self.stop_words, self.min_df, self.max_df)
        settings.require_room(self.prior_.topics, census.rows, len(words))
        self._hold(found.under(words), found.labels, words)
        if not self.n_tokens_:
            raise InputError(
                "No word is left after the stop words and cut-offs. Try stop_words=None, min_df=1 and max_df=1.0."
            )
        self.n_tokens_left_out_ = int(census.frequency.sum()) - self.n_tokens_
        self.columns_ = {}
        if census.kind == "counts":
            self.n_features_in_ = len(census.frequency)
            if census.words:
                self.feature_names_in_ = np.array(census.words, dtype=object)
        elif hasattr(X, "loc") and (name := X.columns[0] if X.ndim == 2 else X.name) is not None:
            self.columns_ = {"X": tuple(map(str, np.atleast_1d(name)))}

    def _ingest_more(self, found: documents.Documents) -> variational.Variational:
        """Read a further batch, and return the posterior so far over the grown vocabulary."""
        known, topics = self.coords_["word"], self._topics
        if self.n_components != len(topics.sizes):
            raise InputError(f"The model has {len(topics.sizes)} topics. Use fit to change n_components.")
        before = self.solution_ or online.resume(topics, self.prior_.topic_word)
        if found.kind == "counts" or self.filter_.kind == "counts":
            words, counts = known, self._encode(found)
        else:
            rules = self.stop_words, self.min_df, self.max_df
            words, self.filter_ = more_words(
                known, self.filter_, before.documents_seen, Census.of(found), *rules
            )
            counts = found.under(words)
        settings.require_room(self.prior_.topics, len(found.labels), len(words))
        self._hold(counts, found.labels, words)
        self.n_tokens_left_out_ = int(found.counts.data.sum()) - self.n_tokens_
        return replace(before, word_counts=np.pad(before.word_counts, ((0, len(words) - len(known)), (0, 0))))

    # The twins.

    def _solve(self) -> variational.Variational:
        max_iter, tol = options.whole("max_iter", self.max_iter), float(options.numbers("tol", self.tol))
        # Letting go of distributed shards frees the workers' memory.
        shards = self.__dict__.pop("_shards", None) or InMemory(self._counts)
        solution = variational.fit(self.prior_, shards, np.random.default_rng(self.seed_), max_iter, tol)
        if not solution.converged:
            self.doubts_ += (em.unfinished(max_iter),)
        return solution

    def _run_sampler(self, sampling: Sampling) -> Trace:
        if self.method_ == "gibbs":
            from bayeszoo.models.lda import fit

            self.sampled_, trace = fit.sample(self.prior_, self._counts, *settings.schedule(self, sampling))
            return trace
        if self._size > SMALL or self.prior_.topics < 2 or self._counts.shape[1] < 2:
            raise InputError(
                f"NUTS is for tiny corpora: at least 2 topics and 2 words, and at most {SMALL:,} parameters. "
                f"This model has {self._size:,}. Use method='gibbs'."
            )
        from bayeszoo.models import nuts
        from bayeszoo.models.lda.model import target

        return nuts.sample(target(self.prior_, self._counts), sampling)

    def _infer(self, trace: Trace | None = None) -> None:
        self.sampled_ = None
        super()._infer(trace)

    def _keep(self, trace: Trace) -> None:
        if self.sampled_ is None:
            self.sampled_, aligned = from_draws(self.prior_, self._counts, trace.draws)
            trace = replace(trace, draws=aligned)
        self._diagnose(trace)

    def _score_components(
        self, X: Any, counts: list[int], folds: int | None, rng: np.random.Generator, vocabulary: Any = None
    ) -> tuple[pd.DataFrame, dict[str, str]]:
        """For `bz.select_components`."""
        return selection.score_counts(self._draft(X, vocabulary), counts, folds, rng)
