"""Variational EM against scikit-learn, enumeration and its own invariants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special
from sklearn import decomposition

import bayeszoo as bz
from bayeszoo.analytic.lda import fit, online, steps
from bayeszoo.analytic.lda.shards import InMemory
from bayeszoo.core.lda.prior import Prior
from tests.lda.corpora import corpus, exact_posterior, matched, planted

LDA = bz.LatentDirichletAllocation


def peer_at(word_counts, alpha, beta, rounds):
    """scikit-learn's model, put at our lambda, with a fixed number of rounds for each document."""
    peer = decomposition.LatentDirichletAllocation(
        word_counts.shape[1],
        doc_topic_prior=alpha,
        topic_word_prior=beta,
        max_doc_update_iter=rounds,
        mean_change_tol=0,
    )
    peer._init_latent_vars(len(word_counts))
    peer.components_ = table = word_counts.T + beta
    peer.exp_dirichlet_component_ = np.exp(
        special.digamma(table) - special.digamma(table.sum(axis=1))[:, None]
    )
    return peer


def test_the_steps_and_the_bound_equal_scikit_learns_from_an_equal_start(truth):
    counts, prior = truth[0], Prior(np.full(4, 0.3), 0.05)
    words = np.random.default_rng(0).gamma(2, 10, (counts.shape[1], 4))
    for _ in range(3):
        peer = peer_at(words, 0.3, 0.05, rounds=8)
        gamma, statistics = peer._e_step(counts.astype(float), cal_sstats=True, random_init=False)
        shards = InMemory(counts, np.full((counts.shape[0], 4), 1 - 0.3))
        bound, state = fit.expect(prior, shards, fit.State(words, prior.doc_topic), rounds=8, tol=0)
        # scikit-learn's digamma is good to about 1e-8.
        np.testing.assert_allclose(shards.doc_counts() + 0.3, gamma, rtol=1e-6)
        np.testing.assert_allclose(state.word_counts, statistics.T, rtol=1e-5, atol=1e-9)
        assert bound == pytest.approx(peer._approx_bound(counts, gamma, sub_sampling=False), rel=1e-8)
        words = state.word_counts


def test_an_online_batch_suggests_what_scikit_learns_does(truth):
    counts, words = truth[0][:20], np.random.default_rng(0).gamma(2, 10, (120, 4))
    peer = peer_at(words, 0.3, 0.05, rounds=100).set_params(mean_change_tol=1e-3)
    _, statistics = peer._e_step(counts.astype(float), cal_sstats=True, random_init=False)
    used, found, _ = online.suggestion(counts, words, 0.05, np.full(4, 0.3))
    np.testing.assert_allclose(found, statistics.T[used], rtol=1e-5, atol=1e-9)
    assert not np.delete(statistics, used, axis=1).any()


@given(
    arrays(np.int64, st.tuples(st.integers(1, 6), st.integers(1, 6)), elements=st.integers(0, 30)).filter(
        np.any
    ),
    st.integers(1, 18),
    st.sampled_from([None, 1e-4, 0.1, 5.0]),
    st.sampled_from([1e-4, 0.01, 2.0]),
)
def test_the_bound_never_falls_and_no_token_is_lost(counts, topics, alpha, beta):
    solution = (
        LDA(topics, alpha, beta, method="analytic", max_iter=15, tol=0, random_state=0).fit(counts).solution_
    )
    assert np.diff(solution.bounds).min() > -1e-10
    np.testing.assert_allclose(solution.word_counts.sum(axis=1), counts.sum(axis=0), atol=1e-9)
    np.testing.assert_allclose(solution.doc_counts.sum(axis=1), counts.sum(axis=1), atol=1e-9)


@pytest.mark.parametrize("topics", [1, 2])
def test_the_bound_is_below_the_evidence_and_meets_it_for_one_topic(topics):
    counts = corpus([[3, 1, 0], [1, 0, 2], [0, 2, 1]])
    bound = 10 * LDA(topics, 0.7, 0.4, method="analytic", random_state=0).fit(counts).solution_.bounds[-1]
    evidence = exact_posterior(counts, np.full(topics, 0.7), 0.4)[3]
    assert bound == pytest.approx(evidence, rel=1e-10) if topics == 1 else bound < evidence


def test_digamma_is_scipys():
    x = np.geomspace(1e-6, 1e9, 200)
    np.testing.assert_allclose(
        [steps._digamma(value) for value in x], special.digamma(x), rtol=1e-13, atol=1e-14
    )


@pytest.mark.parametrize("method", ["gibbs", "analytic"])
def test_planted_topics_and_an_asymmetric_prior_are_recovered(method):
    alpha = np.array([0.8, 0.4, 0.2, 0.1])
    counts, topics, mixes = planted(1, words=300, documents=500, length=100, alpha=alpha, beta=0.03)
    model = LDA(4, method=method, sweeps=300, draws=10, random_state=0).fit(counts)
    order, distance = matched(topics, model.topic_word_)
    # The smallest topic has 3,000 tokens over some 30 words: sampling alone gives a distance of 0.04, and a
    # merged or split topic 0.5. A share estimated from 100 tokens has an error of up to 0.05.
    assert distance.max() < 0.1
    assert np.abs(model.doc_topic_[:, order] - mixes).mean() < 0.05
    # From 500 observed mixes, each concentration has a standard error of 6%.
    np.testing.assert_allclose(model.doc_topic_prior_[order], alpha, rtol=0.25)
    assert list(order) == [0, 1, 2, 3]


@pytest.mark.parametrize("method", ["gibbs", "analytic"])
def test_a_given_prior_stays_fixed(method, truth):
    model = LDA(4, [0.1, 0.5, 0.1, 2], method=method, sweeps=20, random_state=0).fit(truth[0])
    assert model.doc_topic_prior_.tolist() == [0.1, 0.5, 0.1, 2]
    assert "doc_topic_prior" not in model.idata_.posterior


def test_online_updates_recover_planted_topics_and_count_each_token_once():
    counts, topics, _ = planted(2, documents=2000)
    model = LDA(4, random_state=0)
    first = matched(topics, model.partial_fit(counts[:50]).topic_word_)[1].max()
    for start in range(50, 2000, 50):
        model.partial_fit(counts[start : start + 50])
    assert matched(topics, model.topic_word_)[1].max() < first / 2
    assert model.solution_.word_counts.sum() == pytest.approx(counts.sum())
    assert model.doc_topic_prior_ == pytest.approx(0.2, rel=0.25)
    assert not model.converged_


def test_repeated_passes_do_not_inflate_the_counts_if_the_total_is_given(truth):
    model = LDA(4, total_samples=200, random_state=0)
    for _ in range(3):
        model.partial_fit(truth[0])
    assert model.solution_.word_counts.sum() == pytest.approx(truth[0].sum())


def test_a_small_batch_barely_moves_a_large_fit(truth):
    model = LDA(4, sweeps=40, random_state=0).fit(truth[0])
    before = model.topic_word_
    model.partial_fit(truth[0][:1])
    assert model.method_ == "analytic"
    assert np.abs(model.topic_word_ - before).sum(axis=1).max() / 2 < 0.2


def test_later_batches_add_words_and_a_failed_one_changes_nothing(tmp_path):
    LDA(2, random_state=0).partial_fit(["aa aa bb", "cc cc dd"]).save(tmp_path / "model.nc")
    model = bz.load(tmp_path / "model.nc").partial_fit(["aa the ee ee"])
    assert model.words_.tolist() == ["aa", "bb", "cc", "dd", "ee"]
    before = model.components_
    with pytest.raises(bz.InputError):
        model.partial_fit(["aa", 3])
    np.testing.assert_array_equal(model.components_, before)
    assert not hasattr(LDA(method="gibbs"), "partial_fit")


def test_a_climb_cut_short_says_so(truth):
    with pytest.warns(bz.ConvergenceWarning, match="max_iter"):
        assert not LDA(4, method="analytic", max_iter=1, tol=1e-9).fit(truth[0]).converged_
