"""Hold documents out, for the check and for choosing the number of topics."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.core import progress
from bayeszoo.core.errors import InputError
from bayeszoo.core.lda.corpus import canonical
from bayeszoo.core.lda.scoring import per_token
from bayeszoo.core.records import Array
from bayeszoo.estimators.lda import settings

#: With fewer documents that hold a word, none can be spared.
FEWEST_DOCUMENTS = 10
_MOST_HELD_OUT = 2000


def held_out(counts: sparse.csr_array, rng: np.random.Generator, folds: int | None = None) -> list[Array]:
    """Sets of rows to hold out: `folds` that cover the corpus, or one with a fifth of it. Empty rows are in none."""
    rows = rng.permutation(np.flatnonzero(np.diff(counts.indptr)))
    if len(rows) < max(FEWEST_DOCUMENTS, folds or 0):
        return []
    return np.array_split(rows, folds) if folds else [rows[: min(len(rows) // 5, _MOST_HELD_OUT)]]


def fit_without(draft: Any, rows: Array, **changes: Any) -> tuple[Any, Array]:
    """Fit to all documents but some, with the same vocabulary, and score those by completion."""
    kept, part = np.setdiff1d(np.arange(draft.n_rows_), rows), copy(draft).set_params(**changes)
    labels, words = tuple(draft.coords_["document"][row] for row in kept), draft.coords_["word"]
    part.prior_ = settings.prior_of(part)
    settings.require_room(part.prior_.topics, len(kept), len(words))
    part._hold(canonical(draft._counts[kept]), labels, words)
    model = part._twin()
    return model, model._completion(canonical(draft._counts[rows]))


def score_counts(
    draft: Any, candidates: list[int], folds: int | None, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Each number of topics' held-out perplexity, mean coherence, and share of topics that reproduce.

    The candidates are scored on the same documents, so `perplexity_se` is the error of the difference from the
    best. Held-out perplexity hardly rises with spare topics, so `perplexity_with_ties` decides: in it, all
    candidates that come near the best share its value, and the smallest of them wins.
    """
    splits = held_out(draft._counts, rng, folds)
    if not splits:
        raise InputError(
            f"Choosing the topics needs {max(FEWEST_DOCUMENTS, folds or 0)} documents that hold a word."
        )
    lengths, scores, rows = draft._counts.sum(axis=1)[np.concatenate(splits)], [], []
    with progress.task("Fitting each number of topics", len(candidates)) as update:
        for topics in candidates:
            parts, qualities = [], []
            for split in splits:
                model, score = fit_without(
                    draft, split, n_components=topics, trace_megabytes=1, random_state=draft.seed_
                )
                found_again = np.nan if model.reproduced_ is None else model.reproduced_.mean()
                qualities.append([model.coherence().mean(), found_again])
                parts.append(score)
            scores.append(np.concatenate(parts))
            rows.append(np.mean(qualities, axis=0))
            update(len(rows))
    table = pd.DataFrame(
        {"n_components": candidates, "perplexity": np.exp(-np.sum(scores, axis=1) / lengths.sum())}
    )
    best = scores[int(table["perplexity"].argmin())]
    gaps, errors = np.array([per_token(best - score, lengths) for score in scores]).T
    table["perplexity_se"] = table["perplexity"] * errors
    table[["coherence", "reproduced"]] = rows
    # Gaps below 1% are as small as those between two runs with the same number of topics.
    near = gaps <= np.maximum(2 * errors, 0.01)
    table.insert(1, "perplexity_with_ties", table["perplexity"].mask(near, table["perplexity"].min()))
    return table.dropna(axis=1, how="all"), {
        "perplexity_with_ties": "min",
        "perplexity": "min",
        "coherence": "max",
    }
