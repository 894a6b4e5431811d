"""Corpora of 4 documents with 8 tokens each, over 5 words.

The word prior is the model's own but at least 0.5, since short runs mix poorly below that. The document prior is
the model's own, or is drawn from Exponential(1) if it is learnt. Every quantity is free of the labels.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from bayeszoo.checking.simulations import Simulation
from bayeszoo.core.lda.draws import dirichlet_in_place
from bayeszoo.core.lda.prior import HYPER_RATE, Prior
from bayeszoo.core.records import Array, Draws
from bayeszoo.estimators.lda.settings import prior_of

DOCUMENTS, LENGTH, WORDS = 4, 8, 5
_TUNE, _SWEEPS_A_DRAW = 40, 7


def draw_parameters(prior: Prior, rng: np.random.Generator) -> Draws:
    alpha = rng.exponential(1 / HYPER_RATE, prior.topics) if prior.learn else prior.doc_topic
    return {
        "topic_word": dirichlet_in_place(np.full((prior.topics, WORDS), prior.topic_word), rng),
        "doc_topic": dirichlet_in_place(np.tile(alpha, (DOCUMENTS, 1)), rng),
        **({"doc_topic_prior": alpha} if prior.learn else {}),
    }


def draw_counts(parameters: Draws, rng: np.random.Generator) -> Array:
    return rng.multinomial(LENGTH, parameters["doc_topic"] @ parameters["topic_word"])


def label_free(counts: Array, draws: Draws) -> dict[str, Array]:
    topics, mixes = draws["topic_word"], draws["doc_topic"]
    words = mixes @ topics
    return {
        "log-likelihood": np.sum(counts * np.log(words), axis=(-2, -1)),
        "P(first word | first document)": words[..., 0, 0],
        "largest share of the first document": mixes[..., 0, :].max(axis=-1),
        "overlap of two documents' mixes": np.sum(mixes[..., 0, :] * mixes[..., 1, :], axis=-1),
        "sum of squares of the topics": np.sum(topics**2, axis=(-2, -1)),
        **(
            {"sum of doc_topic_prior": draws["doc_topic_prior"].sum(axis=-1)}
            if "doc_topic_prior" in draws
            else {}
        ),
    }


def simulations(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    beta = max(prior_of(model).topic_word, 0.5)
    model = clone(model).set_params(topic_word_prior=beta, stop_words=None, min_df=None, max_df=None)
    if model.method == "gibbs":
        # Ranks use only draws that are far apart, so the others need not be made.
        tune = _TUNE if model.tune is None else model.tune
        model.set_params(
            chains=1, tune=tune, sweeps=tune + model.draws, draws=-(-model.draws // _SWEEPS_A_DRAW)
        )
    while True:
        truth = draw_parameters(prior_of(model), rng)
        counts = draw_counts(truth, rng)
        fit = model.set_params(random_state=int(rng.integers(2**31))).fit(counts)
        yield Simulation.of(
            fit, {name: value[None] for name, value in truth.items()}, partial(label_free, counts)
        )
