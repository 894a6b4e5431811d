"""The Gibbs sampler and the PyMC model, against enumeration, closed forms, SciPy and NUTS."""

import itertools
import signal
import threading
import weakref

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.core import threads
from bayeszoo.core.diagnostics import as_series, mixing
from bayeszoo.core.lda.draws import dirichlet_in_place
from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.lda.sampled import from_draws
from bayeszoo.estimators.lda.settings import prior_of
from bayeszoo.models.lda import model as declared
from bayeszoo.models.lda import tokens
from bayeszoo.models.lda.averages import Averager
from bayeszoo.models.lda.chain import Chain
from bayeszoo.models.lda.tokens import Tokens
from tests.lda.corpora import corpus, enumerate_states, exact_posterior, log_dirichlet_multinomial, planted

LDA = bz.LatentDirichletAllocation
TEN_TOKENS = corpus([[3, 1, 0], [0, 0, 0], [1, 0, 2], [0, 2, 1]])
#: In Monte Carlo standard errors. With a hundred comparisons, chance passes it once in 1,500 runs.
LIMIT = 4.5


def mean_and_error(draws):
    """Of draws shaped (chain, draw, ...)."""
    series = as_series(np.asarray(draws, float))
    return series.mean(axis=(1, 2)), series.std(axis=(1, 2)) / np.sqrt(mixing(series).ess)


def z_scores(draws, expected):
    mean, error = mean_and_error(draws)
    return np.abs(mean - np.ravel(expected)) / error


def word_probabilities(posterior):
    """P(word | document) in each draw, which no relabelling changes."""
    return posterior["doc_topic"].to_numpy() @ posterior["topic_word"].to_numpy()


def states_of(counts, prior, sweeps):
    chain, states = Chain(Tokens.of(counts), prior, np.random.default_rng(0)), []
    for _ in range(sweeps):
        chain.sweep()
        states.append(chain.assigned.copy())
    return np.array(states)


def together(states):
    first, second = np.triu_indices(states.shape[1], 1)
    return states[:, first] == states[:, second]


@pytest.mark.parametrize(("alpha", "beta"), [([0.5, 0.5], 0.3), ([0.2, 0.6, 1.5], 0.1)])
def test_tokens_share_a_topic_as_often_as_enumeration_says(alpha, beta):
    states, weights, _, _ = exact_posterior(TEN_TOKENS, np.array(alpha), beta)
    sampled = together(states_of(TEN_TOKENS, Prior(np.array(alpha), beta), 60_000))[None]
    assert z_scores(sampled, weights @ together(states)).max() < LIMIT
    _, wrong, _, _ = exact_posterior(TEN_TOKENS, np.array(alpha), 1.5 * beta)
    assert z_scores(sampled, wrong @ together(states)).max() > LIMIT


def test_every_lane_of_several_vectors_is_drawn_with_its_exact_probability(monkeypatch):
    monkeypatch.setattr(tokens, "_TOKENS_A_RUN", 1)
    counts, alpha = corpus([[2, 0, 0], [0, 0, 1]]), np.linspace(0.02, 0.3, 35)
    states, weights, _, _ = exact_posterior(counts, alpha, 0.2)
    sampled = states_of(counts, Prior(alpha, 0.2), 40_000)
    assert z_scores(np.eye(35)[sampled][None], np.tensordot(weights, np.eye(35)[states], 1)).max() < LIMIT
    assert z_scores(together(sampled)[None], weights @ together(states)).max() < LIMIT


def test_the_log_joint_is_that_of_the_counts():
    prior = Prior(np.array([0.2, 1.5]), 0.3)
    chain = Chain(Tokens.of(TEN_TOKENS), prior, np.random.default_rng(0))
    states, by_document, by_word = enumerate_states(TEN_TOKENS, 2)
    expected = log_dirichlet_multinomial(by_document, prior.doc_topic) + log_dirichlet_multinomial(
        by_word, 0.3
    )
    for index in (0, 77, 600):
        chain.assigned[:] = states[index]
        assert chain.survey() == pytest.approx(expected[index], rel=1e-12)


def test_draws_and_averages_under_pm_sample_match_enumeration():
    alpha = np.array([0.4, 1.2])
    model = LDA(2, alpha, 0.3, sweeps=3200, tune=200, draws=3000, random_state=0).fit(TEN_TOKENS)
    _, weights, expected, _ = exact_posterior(TEN_TOKENS, alpha, 0.3)
    assert z_scores(word_probabilities(model.idata_.posterior), expected).max() < LIMIT
    # Under this prior the labels mean something. The averages are one chain's, so their error is that of
    # one chain's draws at most.
    table = enumerate_states(TEN_TOKENS, 2)[2] + 0.3
    exact = np.tensordot(weights, table / table.sum(axis=2, keepdims=True), 1)
    _, error = mean_and_error(model.idata_.posterior["topic_word"][[model.sampled_.best]])
    assert np.max(np.abs(model.topic_word_ - exact).ravel() / error) < LIMIT


def test_a_learnt_prior_matches_quadrature_over_enumeration():
    _, by_document, by_word = enumerate_states(TEN_TOKENS, 2)
    words = log_dirichlet_multinomial(by_word, 0.3)
    nodes, weights = np.polynomial.laguerre.laggauss(30)
    grid = np.array(list(itertools.product(nodes, repeat=2)))
    evidence = [np.exp(log_dirichlet_multinomial(by_document, alpha) + words).sum() for alpha in grid]
    posterior = np.outer(weights, weights).ravel() * evidence

    def label_free(alpha):
        return np.stack([alpha.sum(axis=-1), alpha.prod(axis=-1)], axis=-1)

    model = LDA(2, None, 0.3, sweeps=3200, tune=200, draws=3000, random_state=0).fit(TEN_TOKENS)
    draws = label_free(model.idata_.posterior["doc_topic_prior"].to_numpy())
    assert z_scores(draws, posterior @ label_free(grid) / posterior.sum()).max() < LIMIT


@pytest.mark.parametrize("method", ["gibbs", "analytic"])
def test_one_topic_is_the_dirichlet_closed_form(method):
    model = LDA(1, None, 0.5, method=method, sweeps=1000, random_state=0).fit(TEN_TOKENS)
    exact = stats.dirichlet(0.5 + TEN_TOKENS.sum(axis=0))
    table = model.word_intervals().loc[0].sort_index()
    # The running means are single precision.
    np.testing.assert_allclose(model.components_[0], exact.alpha, rtol=1e-6)
    np.testing.assert_allclose(table["sd"], np.sqrt(exact.var()), rtol=1e-5)
    np.testing.assert_allclose(
        table["eti89_lb"], stats.beta.ppf(0.055, exact.alpha, 11.5 - exact.alpha), rtol=1e-5
    )
    draws = model.idata_.posterior["topic_word"].to_numpy()
    assert z_scores(draws, exact.mean()).max() < LIMIT
    assert z_scores((draws - exact.mean()) ** 2, exact.var()).max() < LIMIT
    assert model.converged_


def test_tiny_dirichlet_draws_are_positive_and_have_the_right_law():
    draws = dirichlet_in_place(np.tile([0.01, 0.01, 0.03], (20_000, 1)), np.random.default_rng(0))
    assert draws.min() > 0
    np.testing.assert_allclose(draws.sum(axis=1), 1)
    for level in (1e-200, 1e-50, 1e-5, 0.5):
        assert (
            stats.binomtest(
                int(np.sum(draws[:, 0] < level)), 20_000, stats.beta.cdf(level, 0.01, 0.04)
            ).pvalue
            > 1e-4
        )


def density(model):
    untransformed = pm.model.transform.conditioning.remove_value_transforms(model)
    return untransformed.compile_logp(mode="FAST_COMPILE")


def test_both_forms_of_the_model_have_scipys_density():
    rng, estimator = np.random.default_rng(0), LDA(2, None, 0.3)
    alpha, topics, mixes = rng.gamma(2, size=2), rng.dirichlet(np.ones(3), 2), rng.dirichlet(np.ones(2), 4)
    expected = (
        stats.expon.logpdf(alpha).sum()
        + stats.dirichlet.logpdf(topics.T, [0.3] * 3).sum()
        + stats.dirichlet.logpdf(mixes.T, alpha).sum()
        + np.sum(TEN_TOKENS.toarray() * np.log(mixes @ topics))
    )
    prior, point = (
        prior_of(estimator),
        {"doc_topic_prior": alpha, "topic_word": topics, "doc_topic": mixes},
    )
    forms = (
        estimator.to_pymc(TEN_TOKENS),
        declared.untransformed(prior, TEN_TOKENS),
        declared.target(prior, TEN_TOKENS).model(),
    )
    for model in forms:
        assert density(model)(point) == pytest.approx(expected, rel=1e-10)


def test_logp_is_finite_at_stored_draws_under_small_priors():
    counts = planted(0, words=400, documents=40)[0]
    model = LDA(4, 0.01, 0.01, sweeps=20, random_state=0).fit(counts)
    logp, draws = density(model.to_pymc(counts)), model.trace_.draws
    assert draws["topic_word"].min() < 1e-290
    for index in np.ndindex(2, 10):
        assert np.isfinite(logp({name: values[index] for name, values in draws.items()}))


@pytest.mark.parametrize("method", ["gibbs", "analytic"])
def test_one_seed_gives_one_result_on_any_number_of_cores(method, truth, monkeypatch):
    fits = []
    for cores in (1, 3):
        monkeypatch.setattr(threads, "cores", lambda cores=cores: cores)
        fits.append(LDA(4, method=method, sweeps=40, chains=3, random_state=5).fit(truth[0]))
    np.testing.assert_array_equal(fits[0].components_, fits[1].components_)
    assert fits[0].idata_.identical(fits[1].idata_)


def test_the_trace_is_thinned_to_its_budget_and_sweeps_include_the_warm_up(truth):
    model = LDA(4, sweeps=60, trace_megabytes=0.1, random_state=0).fit(truth[0])
    stored = sum(values.nbytes for values in model.trace_.draws.values())
    assert 0.075e6 < stored <= 0.1e6
    assert (model.sampled_.tune, model.sampled_.sweeps[-1]) == (30, 60)


def test_draws_of_all_chains_carry_the_labels_of_the_estimates(report):
    model = report.sampled
    for name, estimate in (("topic_word", model.topic_word_), ("doc_topic", model.doc_topic_)):
        draws = model.trace_.draws[name] if name == "topic_word" else model.trace_.draws[name].swapaxes(2, 3)
        nearest = np.argmax(
            np.sqrt(draws) @ np.sqrt(estimate.T if name == "topic_word" else estimate), axis=-1
        )
        assert (nearest == np.arange(4)).all()


def test_sparse_averages_are_the_means_of_the_dense_moments(truth, monkeypatch):
    monkeypatch.setattr(tokens, "_TOKENS_A_RUN", 1000)
    chain = Chain(Tokens.of(truth[0]), Prior(np.full(30, 0.1), 0.2), np.random.default_rng(0))
    averager, moments = Averager(chain), []
    words = np.repeat(np.arange(120), truth[0].sum(axis=0))
    for _ in range(8):
        chain.sweep()
        averager.add()
        table = 0.2 + np.bincount(120 * chain.assigned.astype(int) + words, minlength=3600).reshape(30, 120)
        totals = table.sum(axis=1, keepdims=True)
        moments.append([table / totals, table * (table + 1) / (totals * (totals + 1))])
    order = np.random.default_rng(1).permutation(30)
    (mean, square), found = np.mean(moments, axis=0)[:, order], averager.result().reordered(order)
    # The running means are single precision.
    np.testing.assert_allclose(found.mean(), mean, rtol=1e-6)
    np.testing.assert_allclose(found.variance(), square - mean**2, rtol=1e-6)


def test_averages_follow_topics_that_swap_labels_within_a_chain():
    model = LDA(2, 0.3, 0.3, sweeps=2000, random_state=0).fit([["a"] * 3, ["b"] * 3])
    # Without alignment both rows would be (1/2, 1/2).
    assert np.sort(model.topic_word_[:, 0]) == pytest.approx([0.2, 0.8], abs=0.12)


@pytest.mark.parametrize("alpha", [[0.4, 1.2], None])
def test_an_empty_document_gets_the_priors_mix_from_any_samplers_draws(alpha):
    model = LDA(2, alpha, sweeps=40, random_state=0).fit(TEN_TOKENS)
    topics = from_draws(model.prior_, TEN_TOKENS, model.trace_.draws)[0].topics
    np.testing.assert_allclose(topics.doc_topic[1], topics.doc_topic_prior / topics.doc_topic_prior.sum())


def test_ctrl_c_ends_every_chain_and_leaves_the_model_as_it_was(truth, monkeypatch):
    sweeps, model = itertools.count(1), LDA(4, sweeps=10, random_state=0).fit(truth[0])
    before, heard = model.components_, threading.Event()

    def sweep(self, beta=None, real=Chain.sweep):
        # Python misses a signal that comes just as its main thread starts to wait, so it is sent until heard.
        if next(sweeps) % 20 == 0 and not heard.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        real(self, beta)

    def interrupt_once(number, frame):
        if not heard.is_set():
            heard.set()
            raise KeyboardInterrupt

    monkeypatch.setattr(Chain, "sweep", sweep)
    handler, barrier = signal.signal(signal.SIGINT, interrupt_once), threading.Barrier(threads.cores())
    try:
        with pytest.raises(KeyboardInterrupt):
            model.set_params(sweeps=100_000).fit(truth[0])
        # Every thread must be free to reach the barrier, and none may have finished its warm-up.
        threads.thread_map(lambda _: barrier.wait(), range(threads.cores()))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert next(sweeps) < 50_000
    np.testing.assert_array_equal(model.components_, before)


def test_a_draw_can_be_stopped_between_its_topics():
    def checkpoint():
        if out["topic_word"][0].sum() < 2:  # No longer counts.
            raise KeyboardInterrupt

    chain = Chain(
        Tokens.of(corpus(np.ones((1, 20_000), int))), Prior(np.ones(2), 0.1), np.random.default_rng(0)
    )
    out, chain.checkpoint = {"topic_word": np.ones((2, 20_000)), "doc_topic": np.ones((1, 2))}, checkpoint
    with pytest.raises(KeyboardInterrupt):
        chain.draw(out)
    assert out["topic_word"][1].sum() > 2000


def test_only_the_best_chains_averages_are_held_during_the_last_draws(truth, monkeypatch):
    tables, held = [], []

    def result(self, real=Averager.result):
        tables.append(weakref.ref(self._entries[1]))
        return real(self)

    def draw(self, out, real=Chain.draw):
        held.append(sum(table() is not None for table in tables))
        return real(self, out)

    monkeypatch.setattr(Averager, "result", result)
    monkeypatch.setattr(Chain, "draw", draw)
    LDA(4, sweeps=10, chains=3, draws=1, random_state=0).fit(truth[0])
    assert len(tables) == 3 and held == [1, 1, 1]


def test_a_corpus_may_pass_65536_documents():
    counts = corpus(np.eye(2, dtype=int)[np.arange(70_000) % 2])
    np.testing.assert_array_equal(Tokens.of(counts).documents, np.r_[0:70_000:2, 1:70_000:2])
    chain = Chain(Tokens.of(counts), Prior(np.ones(3), 0.1), np.random.default_rng(0))
    chain.sweep()
    np.testing.assert_array_equal(chain.doc_counts[chain.tokens.documents], np.eye(3)[chain.assigned])


def test_a_document_may_pass_65535_tokens():
    model = LDA(1, sweeps=2, random_state=0).fit([[70_000, 1], [1, 3]])
    np.testing.assert_allclose(model.components_, [[70_001.01, 4.01]], rtol=1e-6)
    np.testing.assert_allclose(model._topics.doc_topic, 1, rtol=1e-6)


@pytest.mark.parametrize("counts", [[70_000, 1], [200_000, 0], [400_000, 9000, 5]])
def test_a_word_that_fills_its_topic_keeps_its_interval(counts):
    table = LDA(1, sweeps=8, random_state=0).fit([counts]).word_intervals().loc[0].sort_index()
    pseudo_counts = np.add(counts, 0.01)
    exact = stats.beta(pseudo_counts, pseudo_counts.sum() - pseudo_counts)
    # The mean is single precision, and its rounding, up to 3e-8, adds to a spread of 5e-7 or more.
    np.testing.assert_allclose(table["sd"], exact.std(), rtol=2e-3)
    np.testing.assert_allclose(table[["eti89_lb", "eti89_ub"]].T, exact.ppf([[0.055], [0.945]]), atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [1.5, None])
def test_gibbs_matches_nuts(alpha):
    fits = [
        LDA(2, alpha, 1.0, method=method, draws=4000, random_state=0).fit(TEN_TOKENS)
        for method in ("gibbs", "nuts")
    ]
    for power in (1, 2):
        (first, error), (second, other) = (
            mean_and_error(word_probabilities(fit.idata_.posterior) ** power) for fit in fits
        )
        assert np.max(np.abs(first - second) / np.hypot(error, other)) < LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["ours", "stock"])
def test_our_step_and_stock_nuts_sample_the_same_pymc_model(sampler):
    estimator = LDA(2, 1.5, 1.0)
    model = estimator.to_pymc(TEN_TOKENS)
    step = estimator.gibbs_step(model, TEN_TOKENS, sweeps=1) if sampler == "ours" else None
    options = {"chains": 2, "cores": 1, "random_seed": 0, "quiet": True, "nuts_sampler": "pymc"}
    tree = pm.sample(2000, tune=300, model=model, step=step, **options)
    expected = exact_posterior(TEN_TOKENS, np.array([1.5, 1.5]), 1.0)[2]
    assert z_scores(word_probabilities(tree.posterior), expected).max() < LIMIT
    simulated = pm.sample_posterior_predictive(tree, model=model, random_seed=0, progressbar=False)
    first_word = simulated.posterior_predictive["words"].to_numpy()[..., 0]
    assert z_scores(np.eye(3)[first_word], expected[0]).max() < LIMIT
