"""The check for topic models.

Variational Bayes is biased and chains on real text settle in different modes, so single probabilities are not
compared. Both twins are fitted without some documents, and the verdict is on how well they predict those.
Which topics reproduce is listed beside it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayeszoo.checking.report import Report
from bayeszoo.checking.twins import sampler_of
from bayeszoo.checking.verdict import AGREE, DISAGREE, FALSE_ALARM, INCONCLUSIVE
from bayeszoo.core.diagnostics import mixing
from bayeszoo.core.errors import InputError
from bayeszoo.core.lda.scoring import per_token
from bayeszoo.core.lda.topics import SAME_TOPIC, pair_up, reproduced
from bayeszoo.core.records import Array
from bayeszoo.core.trace import Trace
from bayeszoo.estimators.lda.selection import FEWEST_DOCUMENTS, fit_without, held_out
from bayeszoo.estimators.lda.summary import KIND, numbered

#: The twins agree if their perplexities are within this ratio of each other.
TOLERANCE = 1.05
#: A run whose chains found the same topics but have not mixed is repeated once, this many times as long.
_LONGER = 4


def topic_table(sampled: Any, reference: Any) -> pd.DataFrame:
    """The sampler's topics, with their similarity across chains and to their partners in the reference."""
    table = sampled.topics(8).rename(columns={"similarity": "between_chains", "reproduced": "in_every_chain"})
    partners, alike = pair_up(sampled._topics, reference._topics)
    found = {
        "between_twins": alike,
        "in_reference": reproduced(sampled._topics, alike),
        "reference_topic": partners,
    }
    return table.drop(columns="words").assign(**found, words=table["words"])


def _reproduction(topics: pd.DataFrame) -> str:
    def some(found: pd.Series) -> str:
        return (
            "every topic" if found.all() else numbered(np.flatnonzero(found)) if found.any() else "no topic"
        )

    if "in_every_chain" not in topics:
        return f"Reproduced by the reference: {some(topics['in_reference'])}."
    chains = topics["in_every_chain"]
    return (
        f"Reproduced by every chain: {some(chains)}. "
        f"By the reference as well, which is the stricter test: {some(chains & topics['in_reference'])}."
    )


def _supplied(idata: Any, draft: Any, names: Mapping[str, str] | None) -> Trace:
    """Another sampler's draws, made safe to align and score: exact zeros are raised, and NaN becomes a doubt."""
    from bayeszoo.checking.supplied import supplied_trace

    trace, draws, doubts = supplied_trace(idata, draft._layout, names), {}, []
    for name, values in trace.draws.items():
        finite = np.isfinite(values).all(axis=-1, keepdims=True)
        if not finite.all():
            doubts.append(f"The draws of {name} are not all finite. Look for an overflow in the model.")
        values = np.where(finite, values, 1 / values.shape[-1]).astype(float, copy=False)
        if name != "doc_topic_prior" and (values.min() < 0 or np.abs(values.sum(axis=-1) - 1).max() > 1e-3):
            over = draft._layout.variables[name][-1]
            raise InputError(
                f"In idata, {name} must hold probabilities that sum to 1 over the last axis, {over}."
            )
        draws[name] = np.maximum(values, 1e-100, out=values)
    return replace(trace, draws=draws, doubts=tuple(doubts))


def _decide(gap: float, error: float, documents: int, doubts: tuple[str, ...]) -> tuple[str, str]:
    """`gap` is the log of the sampler's perplexity over the reference's, with its standard error."""
    bound, allowed = np.log(TOLERANCE), f"{TOLERANCE - 1:.0%}"
    sure, likely = error * stats.t.isf([FALSE_ALARM, 0.05], documents - 1)
    finding = f"The sampler's perplexity is {abs(np.expm1(gap)):.1%} {'above' if gap > 0 else 'below'} the reference's"
    if gap - sure > bound:
        return DISAGREE, " ".join([f"{finding}: it predicts worse than the {allowed} allowed.", *doubts])
    if doubts:
        return INCONCLUSIVE, " ".join([*doubts, f"{finding}."])
    if abs(gap) + likely <= bound:
        return AGREE, f"The chains found the same topics. {finding}, within the {allowed} allowed."
    if gap < -bound:
        return INCONCLUSIVE, (
            f"{finding}, so the reference is unreliable here: variational Bayes is biased on short documents, and can "
            "stop in a poor mode. Prefer the sampler's topics."
        )
    return (
        INCONCLUSIVE,
        f"{finding}, and {documents:,} documents cannot show that it is within {allowed}. Add documents.",
    )


def _fit_twins(draft: Any, sampler: str, rows: Array) -> list[tuple[Any, Array]]:
    seeds = iter(np.random.SeedSequence(draft.seed_).generate_state(3).tolist())
    reference = fit_without(draft, rows, method="analytic", random_state=next(seeds))
    sampled, scores = fit_without(draft, rows, method=sampler, random_state=next(seeds))
    run, own_length = sampled.sampled_, draft.sweeps is not None or draft.tune is not None
    if sampled.doubts_ and len(run.sweeps) and not own_length and np.all(sampled.reproduced_):
        longer = _LONGER * int(run.sweeps[-1])
        sampled, scores = fit_without(draft, rows, method=sampler, sweeps=longer, random_state=next(seeds))
    return [(sampled, scores), reference]


def check(
    model: Any,
    X: Any,
    y: Any = None,
    vocabulary: Iterable[Any] | None = None,
    *,
    idata: Any = None,
    names: Mapping[str, str] | None = None,
) -> Report:
    """`bz.check` for `LatentDirichletAllocation`."""
    sampler, draft = sampler_of(model), model._draft(X, vocabulary)
    splits = held_out(draft._counts, np.random.default_rng(draft.seed_))
    lengths, doubts = draft._counts.sum(axis=1), []
    if not splits:
        doubts.append(
            f"With fewer than {FEWEST_DOCUMENTS} documents, none can be held out to judge the twins."
        )
    if splits and idata is None:
        (sampled, ours), (reference, theirs) = _fit_twins(draft, sampler, splits[0])
        quantity, lengths = "held-out perplexity", lengths[splits[0]]
        note = f"{len(lengths):,} more documents were held out. Each half of one is predicted from its other half."
    else:
        draft.method_ = sampler
        trace = None if idata is None else _supplied(idata, draft, names)
        sampled, reference = draft._twin(trace, method=sampler), draft._twin(method="analytic")
        ours, theirs = (twin._completion(draft._counts) for twin in (sampled, reference))
        quantity = "training perplexity"
        note = "Both twins have seen the documents on which they are compared."
    gap, error = per_token(theirs - ours, lengths)
    verdict, reason = _decide(
        gap, error, int(np.count_nonzero(lengths)), (*doubts, *sampled.doubts_, *reference.doubts_)
    )
    row = {
        "reference_mean": np.exp(-theirs.sum() / lengths.sum()),
        "sampled_mean": np.exp(-ours.sum() / lengths.sum()),
        "ratio": np.exp(gap),
        "ratio_se": np.exp(gap) * error,
        "ess": mixing(sampled.sampled_.kept[None]).ess[0],
        "verdict": verdict,
    }
    table, topics = pd.DataFrame([row], [quantity]), topic_table(sampled, reference)
    meaning = f"Similarity runs from 0 (no shared word) to 1. A distinct topic reproduces from {SAME_TOPIC}."
    notes = note, _reproduction(topics), meaning
    return Report(
        verdict, reason, table, table, sampled, reference, KIND, notes, {"Topics": topics}, idata is not None
    )
