"""One chain from its random start to its last sweep: the warm-up, the thinning and the averaging."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayeszoo.core.lda.merging import merged_labels, with_spares
from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.lda.sampled import Sampled, compare_chains
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks
from bayeszoo.models.lda.averages import Averager
from bayeszoo.models.lda.chain import Chain
from bayeszoo.models.lda.tokens import Tokens

_SWEEPS_A_SURVEY = 5
_STATES_AVERAGED = 50


@dataclass(frozen=True)
class Schedule:
    """A chain makes `sweeps` sweeps. The first `tune` are warm-up, and `draws` of the rest are stored."""

    sweeps: int
    tune: int
    draws: int


def _doc_gram(doc_counts: Array) -> Array:
    roots = (np.sqrt(doc_counts[rows], dtype=np.float32) for rows in blocks(len(doc_counts), 256))
    return np.asarray(sum(part.T @ part for part in roots))


class Run:
    """Takes a chain from random topics through a schedule.

    The first three quarters of the warm-up anneal: the word prior starts so large that it holds a quarter of each
    topic's weight, and falls geometrically to its real value. Under a small prior a word hardly ever enters a
    topic that does not have it yet, so a chain would keep the accidents of its start. The first half of the
    warm-up has spare topics, and holds a learnt document prior, which random assignments would only blow up.
    """

    def __init__(
        self,
        tokens: Tokens,
        prior: Prior,
        schedule: Schedule,
        rng: np.random.Generator,
        checkpoint: Callable[[], None],
    ) -> None:
        self.prior, self.schedule, self.done = prior, schedule, 0
        #: The sweeps at which ln P(words, topics | document prior) was taken, and its values.
        self.history: list[tuple[int, float]] = []
        #: For each stored draw, the order that gives its topics the averager's labels.
        self.orders: list[Array] = []
        hot = max(prior.topic_word, len(tokens.documents) / (3 * prior.topics * tokens.words))
        self._betas = np.geomspace(hot, prior.topic_word, 3 * schedule.tune // 4)
        spare = Prior(np.full(with_spares(prior.topics), prior.doc_topic.mean()), prior.topic_word)
        self.chain = Chain(tokens, spare, rng, checkpoint)

    def _sweep(self, survey: bool = False) -> None:
        self.chain.sweep(self._betas[self.done] if self.done < len(self._betas) else None)
        self.done += 1
        if survey or self.done % _SWEEPS_A_SURVEY == 0:
            self.history.append((self.done, self.chain.survey(self.chain.prior.learn)))

    def _merge_spares(self) -> None:
        """Go on with a chain under the real prior."""
        tokens, rng, checkpoint = self.chain.tokens, self.chain.rng, self.chain.checkpoint
        assigned, doc_gram = self.chain.assigned, _doc_gram(self.chain.doc_counts)
        del self.chain  # The work below, and then the next chain's counts, take the memory of this one's.
        word_gram = np.zeros_like(doc_gram)
        for piece, words in tokens.pieces():
            checkpoint()
            entries = np.ones(len(words), np.float32), (words - words[0], assigned[piece])
            roots = sparse.csr_array(entries, (words[-1] - words[0] + 1, len(word_gram))).sqrt()
            word_gram += (roots.T @ roots).toarray()
        labels = merged_labels(word_gram, doc_gram, self.prior.topics).astype(np.uint16)
        del word_gram, doc_gram
        for piece, _ in tokens.pieces():
            assigned[piece] = labels[assigned[piece]]
        self.chain = Chain(tokens, self.prior, rng, checkpoint, assigned)

    def _warm_up(self) -> None:
        while self.done < self.schedule.tune // 2:
            self._sweep()
        self._merge_spares()
        while self.done < self.schedule.tune:
            self._sweep()
        self.averager = Averager(self.chain)

    def advance(self) -> None:
        """Sweep on to the next state that is to be stored."""
        if not self.orders:
            self._warm_up()
        kept = self.schedule.sweeps - self.schedule.tune
        goal = self.schedule.tune + kept * (len(self.orders) + 1) // self.schedule.draws
        while self.done < goal - 1:
            self._sweep()
            if self.done % max(2, kept // _STATES_AVERAGED) == 0:
                self.averager.add()
        self._sweep(survey=True)
        self.averager.realign()
        self.averager.add()
        self.orders.append(self.averager.order)


def conclude(runs: list[Run]) -> tuple[Sampled, Array]:
    """The estimates of finished runs, and the order (chain, draw, K) that gives each draw's topics their labels.

    The runs give up their averages, so that all but the best chain's are freed.
    """
    prior, tune, history = runs[0].prior, runs[0].schedule.tune, np.array([run.history for run in runs])
    sweeps, log_joint = history[0, :, 0].astype(int), history[..., 1] / len(runs[0].chain.assigned)
    chains = [vars(run).pop("averager").result() for run in runs]
    best = int(np.argmax(log_joint[:, sweeps > tune].mean(axis=1)))
    topics, between, matched = compare_chains(prior, chains, best)
    orders = np.array([np.array(run.orders)[:, order] for run, order in zip(runs, between, strict=True)])
    return Sampled(topics, best, matched, sweeps, log_joint, tune), orders
