"""Corpora with known answers."""

import itertools

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln, logsumexp

from bayeszoo.core.lda.corpus import canonical


def corpus(rows):
    return canonical(sparse.csr_array(np.array(rows)))


def planted(seed, topics=4, words=120, documents=200, length=60, alpha=0.2, beta=0.05):
    """Counts from the generative model, by NumPy alone; the true topics; the true mixes."""
    rng = np.random.default_rng(seed)
    topic_word = rng.dirichlet(np.full(words, beta), topics)
    doc_topic = rng.dirichlet(np.broadcast_to(alpha, topics), documents)
    return corpus(rng.multinomial(length, doc_topic @ topic_word)), topic_word, doc_topic


def matched(truth, found):
    """The found topic for each true one, and the total variation distances between them."""
    distance = np.abs(truth[:, None] - found[None]).sum(axis=2) / 2
    rows, order = linear_sum_assignment(distance)
    return order, distance[rows, order]


def log_dirichlet_multinomial(counts, prior):
    """ln P(a sequence with these counts), summed over rows: (..., rows, n) and a prior that broadcasts."""
    prior = prior + np.zeros(counts.shape[-1])
    strength = prior.sum(axis=-1)
    by_row = gammaln(strength) - gammaln(strength + counts.sum(axis=-1))
    return np.sum(by_row + np.sum(gammaln(prior + counts) - gammaln(prior), axis=-1), axis=-1)


def enumerate_states(counts, topics):
    """Every assignment (S, N) of the tokens, taken word by word, with its counts (S, D, K) and (S, K, V)."""
    dense = counts.toarray()
    word, document = (np.repeat(index.ravel(), dense.T.ravel()) for index in np.indices(dense.T.shape))
    states = np.array(list(itertools.product(range(topics), repeat=len(word))))
    one_hot = np.eye(topics)[states]
    by_document = np.einsum("snk,nd->sdk", one_hot, np.eye(dense.shape[0])[document])
    return states, by_document, np.einsum("snk,nv->skv", one_hot, np.eye(dense.shape[1])[word])


def exact_posterior(counts, alpha, beta):
    """The states, their probabilities, E[P(word | document)] (D, V) and ln P(words), by enumeration."""
    states, by_document, by_word = enumerate_states(counts, len(alpha))
    logs = log_dirichlet_multinomial(by_document, alpha) + log_dirichlet_multinomial(by_word, beta)
    weights = np.exp(logs - logsumexp(logs))
    mixes, table = by_document + alpha, by_word + beta
    mixes, table = (x / x.sum(axis=-1, keepdims=True) for x in (mixes, table))
    return states, weights, np.einsum("s,sdk,skv->dv", weights, mixes, table), logsumexp(logs)
