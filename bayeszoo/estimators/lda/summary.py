"""A fitted topic model in the terms that all models share: diagnostics, summary tables and a description."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core.diagnostics import diagnose, mixing
from bayeszoo.core.errors import ConvergenceWarning, warn
from bayeszoo.core.lda.prior import DIMS, HYPER_RATE
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.trace import Trace
from bayeszoo.estimators.base import Description
from bayeszoo.estimators.lda.fitted import FittedTopics
from bayeszoo.estimators.lda.settings import stored_draws

#: Up to this many quantities, every one is diagnosed and listed.
SMALL = 5000
#: Sweeps are far more correlated than draws of NUTS, so this is looser than the usual 1.01.
MAX_R_HAT = 1.1
_FEWEST_STATES = 20
KIND = "mean-field variational EM, which is approximate and understates the uncertainty"


def numbered(topics: Array, most: int = 12) -> str:
    """Topics' numbers in words."""
    shown = ", ".join(map(str, topics[:most])) + (
        f" and {len(topics) - most} more" if len(topics) > most else ""
    )
    return f"{'topic' if len(topics) == 1 else 'topics'} {shown}"


def _marginals(table: Array) -> Any:
    """The Beta marginals of rows of Dirichlet concentrations."""
    return stats.beta(table, np.maximum(table.sum(axis=1, keepdims=True) - table, 1e-300))


class SummarisedTopics(FittedTopics):
    """The shared interface, for a model that may have millions of quantities."""

    n_rows_: int
    n_empty_: int
    n_tokens_left_out_: int
    columns_: dict[str, tuple[str, ...]]

    def _variables(self) -> dict[str, tuple[str, ...]]:
        sampled = self.prior_.learn and self.method_ != "analytic"
        return {name: dims for name, dims in DIMS.items() if sampled or name != "doc_topic_prior"}

    @property
    def _size(self) -> int:
        return self.prior_.topics * (
            len(self.coords_["word"]) + len(self.coords_["document"]) + self.prior_.learn
        )

    def _posterior_draws(self, size: int | None = None, rng: np.random.Generator | None = None) -> Draws:
        if self.trace_ is not None:
            return super()._posterior_draws(size, rng)
        size = size or self._chains() * stored_draws(self)
        return self.solution_.draw(rng or np.random.default_rng(self.seed_), size)

    def _reference(self) -> Reference:
        marginals = {name: _marginals(table) for name, table in self.solution_.concentrations().items()}
        return Reference(marginals, self.solution_.draw, KIND)

    def _diagnose(self, trace: Trace) -> None:
        """Keep an aligned run, and say what stands against its convergence. NUTS is held to the usual limits."""
        if "diverging" in trace.stats:
            super()._keep(trace)
        else:
            self.trace_, self.doubts_ = trace, self.doubts_ + trace.doubts
            self.diagnostics_ = diagnose(self._series()) if self._size <= SMALL else None
        if doubt := self._doubt():
            self.doubts_ += (doubt,)

    def _warned(self) -> Self:
        """Nearly every fit to real text has a doubt, so it must not read as a failure."""
        if self.doubts_:
            warn(ConvergenceWarning(f"The topics are fitted, with a caveat. {' '.join(self.doubts_)}"))
        return self

    def _doubt(self) -> str | None:
        run, found_again = self.sampled_, self.reproduced_
        assert run is not None
        advice = "Raise sweeps." if len(run.sweeps) else "Draw more."
        if found_again is None:
            return "One chain cannot show that its topics reproduce. Use chains=2 or more."
        if not found_again.all():
            return (
                f"The chains are in different modes: {found_again.sum()} of {len(found_again)} topics came out of "
                f"every chain, and {numbered(np.flatnonzero(~found_again))} did not. That is usual on real text. "
                "Rely on those that reproduce, or try fewer topics."
            )
        if run.kept.shape[1] < _FEWEST_STATES:
            return f"The run is too short to tell whether it converged. {advice}"
        if not len(run.sweeps) and not np.ptp(run.kept, axis=1).all():
            return "The draws of a chain do not move, so they cannot be judged. The sampler is stuck."
        r_hats: list[Any] = [
            [1],
            mixing(run.kept[None]).r_hat,
            self.diagnostics_.r_hat if self.diagnostics_ else [],
        ]
        if (worst := np.nanmax(np.concatenate(r_hats))) > MAX_R_HAT:
            sign = f"R-hat {worst:.2f}, above {MAX_R_HAT}"
            return f"The chains found the same topics but have not mixed ({sign}). {advice}"
        return None

    def summary(self, ci_prob: float = 0.89) -> pd.DataFrame:
        """Unrounded rows such as "topic_word[0, graph]", with mean, sd and an equal-tailed interval.

        A model of up to 5,000 quantities lists them all, with a sampler's diagnostics. A larger one lists each
        topic's ten top words, as `word_intervals` does.
        """
        check_is_fitted(self)
        if self._size <= SMALL:
            return super().summary(ci_prob)
        table = self.word_intervals(10, ci_prob)
        return table.set_axis([f"topic_word[{topic}, {word}]" for topic, word in table.index])

    def point_estimates(self) -> pd.DataFrame:
        """The rows of `summary`, with the posterior mean. `mle` and `map` are NaN.

        The likelihood has no single maximum, and under concentrations below 1 the density has no finite one.
        """
        return self.summary().reindex(columns=["mle", "map", "mean"])

    def _describe(self) -> Description:
        prior, (topics, words), notes = self.prior_, self._topics.shape, []
        alpha = self.doc_topic_prior_
        values = f"{alpha[0]:.3g}" if np.ptp(alpha) == 0 else f"{alpha.min():.3g} to {alpha.max():.3g}"
        if self.n_tokens_left_out_:
            notes.append(f"Stop words and frequency cut-offs left out {self.n_tokens_left_out_:,} tokens.")
        if self.n_empty_:
            notes.append(
                f"Documents without a word of the vocabulary ({self.n_empty_:,}) get the prior's mix."
            )
        priors = [f"topic_word ~ Dirichlet({prior.topic_word:.3g})"]
        priors.append(f"doc_topic ~ Dirichlet({'doc_topic_prior' if prior.learn else values})")
        if prior.learn:
            priors.append(
                f"doc_topic_prior ~ Exponential({HYPER_RATE:g}), learnt by {self._twin_name} as {values}"
            )
        column = "".join(f"; X: {', '.join(names)}" for names in self.columns_.values())
        return Description(
            f"{self.n_rows_:,} documents, {self.n_tokens_:,} tokens, {words:,} words{column}",
            (f"word ~ Categorical(doc_topic[document] @ topic_word), with {topics} topics",),
            tuple(priors),
            tuple(notes),
        )
