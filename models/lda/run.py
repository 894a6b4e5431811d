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


def _merged(chain: Chain, prior: Prior) -> Chain:
    """A chain under the real prior, from one with spare topics."""
    word_gram, doc_gram = np.zeros((2, chain.prior.topics, chain.prior.topics), np.float32)
    for piece, words in chain.tokens.pieces():
        chain.checkpoint()
        entries = np.ones(len(words), np.float32), (words - words[0], chain.assigned[piece])
        roots = sparse.csr_array(entries, (words[-1] - words[0] + 1, chain.prior.topics)).sqrt()
        word_gram += (roots.T @ roots).toarray()
    for rows in blocks(len(chain.doc_counts), 256):
        roots = np.sqrt(chain.doc_counts[rows], dtype=np.float32)
        doc_gram += roots.T @ roots
    labels = merged_labels(word_gram, doc_gram, prior.topics).astype(np.uint16)
    for piece, _ in chain.tokens.pieces():
        chain.assigned[piece] = labels[chain.assigned[piece]]
    return Chain(chain.tokens, prior, chain.rng, chain.checkpoint, chain.assigned)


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

    def _warm_up(self) -> None:
        while self.done < self.schedule.tune // 2:
            self._sweep()
        self.chain = _merged(self.chain, self.prior)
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
    """The estimates of finished runs, and the order (chain, K) that gives each averager's topics their labels.

    The list is emptied, so that each chain's memory is freed as its estimates are gathered.
    """
    prior, tune, history = runs[0].prior, runs[0].schedule.tune, np.array([run.history for run in runs])
    sweeps, log_joint = history[0, :, 0].astype(int), history[..., 1] / len(runs[0].chain.assigned)
    chains = [runs.pop(0).averager.result() for _ in history]
    best = int(np.argmax(log_joint[:, sweeps > tune].mean(axis=1)))
    topics, orders, matched = compare_chains(prior, chains, best)
    return Sampled(topics, best, matched, sweeps, log_joint, tune), orders
