"""The PyMC model, with each token's topic summed out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import sparse
from scipy.special import softmax

from bayeszoo.core.lda.draws import draw_tokens
from bayeszoo.core.lda.prior import DIMS, HYPER_RATE, Prior
from bayeszoo.core.records import Array, Draws
from bayeszoo.models.nuts import Target


def _priors(
    alpha: Any, beta: Any, documents: Any, learn: bool, dims: Mapping[str, Any], **options: Any
) -> Any:
    """Declare the topics and the mixes, from `alpha` (K,) and `beta` (V,)."""
    topics = alpha.shape[0]
    if learn:
        name = "doc_topic_prior"
        alpha = pm.Exponential(name, HYPER_RATE, shape=(topics,), dims=dims.get(name), **options)
    topic_word = pm.Dirichlet("topic_word", beta, size=(topics,), dims=dims.get("topic_word"), **options)
    return topic_word, pm.Dirichlet(
        "doc_topic", alpha, size=(documents,), dims=dims.get("doc_topic"), **options
    )


def _log_probability(word: Any, document: Any, topic_word: Any, doc_topic: Any) -> Any:
    return pt.log(pt.sum(doc_topic[document] * topic_word.T[word], axis=-1))


def _random_words(document: Array, topic_word: Array, doc_topic: Array, rng: Any, size: Any) -> Array:
    """`document` is sorted."""
    return draw_tokens(topic_word, doc_topic, np.bincount(document, minlength=len(doc_topic)), rng)


def model(
    prior: Prior, counts: sparse.csr_array, coords: Mapping[str, Sequence[Any]] | None = None
) -> pm.Model:
    """The token-by-token model of a corpus (D, V), with the observed variable "words".

    `coords` may label the dimensions "document" and "word".
    """
    entries, (documents, words) = counts.tocoo(), counts.shape
    labels = {
        "topic": range(prior.topics),
        "word": range(words),
        "document": range(documents),
        **(coords or {}),
    }
    with pm.Model(coords=labels) as result:
        variables = _priors(prior.doc_topic, np.full(words, prior.topic_word), documents, prior.learn, DIMS)
        pm.CustomDist(
            "words",
            np.repeat(entries.row, entries.data),
            *variables,
            logp=_log_probability,
            random=_random_words,
            signature="(n),(k,v),(d,k)->(n)",
            dtype="int64",
            observed=np.repeat(entries.col, entries.data),
        )
    return result


def _declare(alpha: Any, beta: Any, lengths: Any, column: Any, count: Any, **options: Any) -> None:
    variables = _priors(alpha, beta, lengths.shape[0], dims={}, **options)
    row = pt.repeat(pt.arange(lengths.shape[0]), lengths)
    pm.Potential("words", pt.sum(count * _log_probability(column, row, *variables)))


def _declare_fixed(**data: Any) -> None:
    _declare(**data, learn=False)


def _declare_learnt(**data: Any) -> None:
    _declare(**data, learn=True)


def _data(prior: Prior, counts: sparse.csr_array) -> dict[str, Array]:
    return {
        "alpha": prior.doc_topic,
        "beta": np.full(counts.shape[1], prior.topic_word),
        "lengths": np.diff(counts.indptr),
        "column": counts.indices,
        "count": counts.data,
    }


def untransformed(prior: Prior, counts: sparse.csr_array) -> pm.Model:
    """The same density over distinct (document, word) pairs, for a Gibbs step: its points hold probabilities."""
    with pm.Model() as result:
        # PyTensor would copy constants.
        data = {name: pytensor.shared(values, borrow=True) for name, values in _data(prior, counts).items()}
        _declare(**data, learn=prior.learn, default_transform=None)
    return result


def from_simplex(free: Array) -> Array:
    """Probabilities (..., n) from PyMC's unconstrained values (..., n - 1)."""
    return softmax(np.concatenate([free, -free.sum(axis=-1, keepdims=True)], axis=-1), axis=-1)


def target(prior: Prior, counts: sparse.csr_array) -> Target:
    """The same density for NUTS."""
    documents, words = counts.shape
    shapes: dict[str, tuple[int, ...]] = {
        "topic_word": (prior.topics, words - 1),
        "doc_topic": (documents, prior.topics - 1),
    }
    if prior.learn:
        shapes["doc_topic_prior"] = (prior.topics,)

    def finish(free: Draws) -> Draws:
        return {name: np.exp(x) if name == "doc_topic_prior" else from_simplex(x) for name, x in free.items()}

    start = {name: (np.zeros(shape), np.array(0.5)) for name, shape in shapes.items()}
    return Target(_declare_learnt if prior.learn else _declare_fixed, _data(prior, counts), start, finish)
