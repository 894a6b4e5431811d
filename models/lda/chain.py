"""The state of one collapsed Gibbs chain, and the moves that leave the posterior invariant."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import gammaln

from bayeszoo.core.lda.draws import dirichlet_in_place
from bayeszoo.core.lda.lanes import zeros
from bayeszoo.core.lda.prior import HYPER_RATE, Prior
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import blocks
from bayeszoo.models.lda.sweep import lane_order, recount, sweep
from bayeszoo.models.lda.tokens import Tokens, narrowest


class Chain:
    """The topic of every token, `assigned` (N,), and the document prior `alpha` (K,).

    It starts from the given topics, or random ones. `checkpoint` is called between pieces of work, and may raise.
    """

    def __init__(
        self,
        tokens: Tokens,
        prior: Prior,
        rng: np.random.Generator,
        checkpoint: Callable[[], None] = lambda: None,
        assigned: Array | None = None,
    ) -> None:
        self.tokens, self.prior, self.rng, self.checkpoint = tokens, prior, rng, checkpoint
        self.alpha = prior.doc_topic.copy()
        self.assigned = (
            rng.integers(prior.topics, size=len(tokens.documents), dtype=np.uint16)
            if assigned is None
            else assigned
        )
        self._doc_counts = zeros(len(tokens.lengths), prior.topics, narrowest(tokens.lengths.max()))
        padded = self._doc_counts.shape[1]
        self._sizes = np.zeros(padded, np.int32)
        self._vectors = zeros(4, padded, np.float32)
        self._order = lane_order(prior.topics, padded)
        self.survey()

    @property
    def doc_counts(self) -> Array:
        """The tokens of each document in each topic (D, K)."""
        return self._doc_counts[:, : self.prior.topics]

    @property
    def totals(self) -> Array:
        """The tokens and the prior's pseudo-counts in each topic (K,)."""
        return self._sizes[: self.prior.topics] + self.tokens.words * self.prior.topic_word

    def _counters(self) -> Iterator[tuple[Array, np.uint64]]:
        """Each run of words, with a fresh start for the kernels' random numbers."""
        runs = self.tokens.runs
        for run, counter in zip(runs, self.rng.bit_generator.random_raw(len(runs)), strict=True):
            self.checkpoint()
            yield self.tokens.starts[run], counter

    def sweep(self, beta: float | None = None) -> None:
        """Redraw every token's topic, under another word prior if one is given."""
        beta = beta or self.prior.topic_word
        alpha, scratch = self._vectors[0], self._vectors[1:]
        alpha[: self.prior.topics] = self.alpha
        state = self.tokens.documents, self.assigned, self._doc_counts.ravel(), self._sizes
        priors = alpha, np.float32(beta), np.float32(beta * self.tokens.words)
        for run, counter in self._counters():
            sweep(run, *state, *priors, self._order, scratch, counter)

    def survey(self, learn: bool = False) -> float:
        """Rebuild the counts from `assigned`, and return ln P(words, topics | alpha).

        With `learn`, then redraw alpha exactly, through two kinds of auxiliary variable: the tokens t_k that
        took topic k afresh from the prior, and q_d ~ Beta(sum of alpha, length of d). Given those,
        alpha_k ~ Gamma(1 + t_k, rate HYPER_RATE - sum of ln q_d).
        """
        beta, fresh = self.prior.topic_word, np.zeros(self.prior.topics, np.int64)
        self._doc_counts[:] = 0
        state = self.tokens.documents, self.assigned, self._doc_counts
        joint = sum(
            recount(run, *state, self.alpha, beta, counter, fresh) for run, counter in self._counters()
        )
        self._doc_counts.sum(axis=0, dtype=np.int32, out=self._sizes)
        lengths, strength = self.tokens.lengths[self.tokens.lengths > 0], self.alpha.sum()
        joint += np.sum(gammaln(strength) - gammaln(strength + lengths))
        joint += np.sum(gammaln(self.tokens.words * beta) - gammaln(self.totals))
        if learn:
            shares = dirichlet_in_place(np.column_stack([np.full(len(lengths), strength), lengths]), self.rng)
            self.alpha = self.rng.standard_gamma(1 + fresh) / (HYPER_RATE - np.log(shares[:, 0]).sum())
        return float(joint)

    def draw(self, out: Draws | None = None) -> Draws:
        """One draw of the model's variables given the assignments, in the arrays of `out` if it is given."""
        point = out or {name: np.empty(shape) for name, shape in self.tokens.shapes(self.prior).items()}
        topic_word = point["topic_word"]
        for part in blocks(topic_word.size, 2**20):  # The first touch of gigabytes can take seconds.
            self.checkpoint()
            topic_word.ravel()[part] = self.prior.topic_word
        for piece, words in self.tokens.pieces():
            self.checkpoint()
            np.add.at(
                topic_word.ravel(), self.assigned[piece].astype(np.intp) * self.tokens.words + words, 1.0
            )
        dirichlet_in_place(topic_word, self.rng, self.checkpoint)
        dirichlet_in_place(
            np.add(self.doc_counts, self.alpha, out=point["doc_topic"]), self.rng, self.checkpoint
        )
        if self.prior.learn:
            point["doc_topic_prior"][:] = self.alpha
        return point

    def restart(self, point: Draws) -> None:
        """Draw the assignments given the model's variables; the converse of `draw`."""
        self.alpha = np.array(point.get("doc_topic_prior", self.alpha))
        for piece, words in self.tokens.pieces():
            documents, assigned = self.tokens.documents[piece], self.assigned[piece]
            for part in blocks(len(words), 2**16 // self.prior.topics + 1):
                weights = np.cumsum(
                    point["doc_topic"][documents[part]] * point["topic_word"].T[words[part]], axis=1
                )
                assigned[part] = np.sum(
                    weights < self.rng.random((len(weights), 1)) * weights[:, -1:], axis=1
                )
        self.survey()
