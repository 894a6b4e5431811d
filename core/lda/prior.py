"""The prior, built once and handed to both twins."""

import numpy as np

from bayeszoo.core.records import Array, record

#: The model's variables, and their dimensions.
DIMS = {"topic_word": ("topic", "word"), "doc_topic": ("document", "topic"), "doc_topic_prior": ("topic",)}
#: The rate of the exponential prior on each entry of a learnt document prior.
HYPER_RATE = 1.0
#: Where a learnt document prior starts.
START = 0.1


@record("lda.prior")
class Prior:
    """The Dirichlet concentrations of the topic model.

    `doc_topic` is (K,). With `learn` it is only a starting value, and each entry has an
    Exponential(HYPER_RATE) prior. `topic_word` is the concentration of every word in every topic.
    """

    doc_topic: Array
    topic_word: float
    learn: bool = False

    @property
    def topics(self) -> int:
        return len(self.doc_topic)

    @property
    def exchangeable(self) -> Array:
        """Which pairs of labels (K, K) can be swapped without changing the posterior."""
        return self.learn | np.equal.outer(self.doc_topic, self.doc_topic)

    def by_size(self, sizes: Array) -> Array:
        """The order (K,) that puts larger topics first, among labels that can be swapped."""
        groups, order = self.doc_topic * (not self.learn), np.empty(self.topics, np.intp)
        order[np.argsort(groups, kind="stable")] = np.lexsort((-sizes, groups))
        return order
