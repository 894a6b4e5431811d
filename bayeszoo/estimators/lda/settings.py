"""From the estimator's options to a prior and a run's length, within the limits."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeszoo.core import options
from bayeszoo.core.errors import InputError
from bayeszoo.core.lda.prior import START, Prior
from bayeszoo.core.records import Array
from bayeszoo.core.trace import MAX_TRACE_SIZE, Sampling

MAX_TOPICS = 5000
_USUAL_DRAWS = 500


def _concentration(name: str, value: Any, shape: tuple[int, ...] = ()) -> Array:
    values = options.positive(name, value, shape)
    if values.min() < 1e-6 or values.max() > 1e6:
        raise InputError(f"{name} must lie between 1e-6 and 1e6, but it is {value!r}.")
    return values


def prior_of(model: Any) -> Prior:
    """The model's prior. The document prior is learnt unless it is given."""
    topics = options.whole("n_components", model.n_components)
    if topics > MAX_TOPICS:
        raise InputError(f"n_components is {topics:,}, and the limit is {MAX_TOPICS:,}.")
    given = model.doc_topic_prior is not None
    alpha = _concentration("doc_topic_prior", model.doc_topic_prior if given else START, (topics,))
    beta = float(_concentration("topic_word_prior", model.topic_word_prior))
    return Prior(alpha, beta, learn=not given and topics > 1)


def require_room(topics: int, rows: int, words: int) -> None:
    """Refuse tables that would pass the limit."""
    if (cells := topics * (rows + words)) > MAX_TRACE_SIZE:
        raise InputError(
            f"{topics:,} topics over {words:,} words and {rows:,} documents need {cells:,} numbers, "
            f"and the limit is {MAX_TRACE_SIZE:,}. Lower n_components, raise min_df, or give the documents to "
            "partial_fit in parts."
        )


def stored_draws(model: Any) -> int:
    """The draws a chain that are wanted and fit into `trace_megabytes`; at least one."""
    numbers = min(float(options.positive("trace_megabytes", model.trace_megabytes)) * 1e6 / 8, MAX_TRACE_SIZE)
    return min(model.draws or _USUAL_DRAWS, max(1, int(numbers // (model._chains() * model._size))))


def schedule(model: Any, sampling: Sampling) -> tuple[Sampling, int]:
    """The warm-up and the stored draws of a Gibbs chain, and its sweeps."""
    if model.sweeps is None:
        kept = int(np.clip(50_000_000 // model.n_tokens_, 250, 2000))
        tune = min(kept, 500) if model.tune is None else sampling.tune
        sweeps = tune + max(kept, model.draws or 0)
    else:
        sweeps = options.whole("sweeps", model.sweeps)
        tune = sweeps // 2 if model.tune is None else sampling.tune
    if tune >= sweeps:
        raise InputError(f"sweeps ({sweeps}) includes the warm-up, so it must be above tune ({tune}).")
    if (numbers := sampling.chains * model._size) > MAX_TRACE_SIZE:
        raise InputError(
            f"One draw from each of {sampling.chains} chains has {numbers:,} numbers, and the limit is "
            f"{MAX_TRACE_SIZE:,}. Lower chains or n_components, or use method='analytic'."
        )
    return replace(sampling, draws=min(stored_draws(model), sweeps - tune), tune=tune), sweeps
