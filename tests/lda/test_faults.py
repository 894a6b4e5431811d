"""Geweke's test of the Gibbs step, and realistic mistakes that the tests here must catch."""

import inspect
from dataclasses import replace

import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.analytic.lda import steps
from bayeszoo.checking.simulations.lda import draw_counts, draw_parameters, label_free
from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.lda.sampled import Averages
from bayeszoo.models.lda import chain, sweep
from tests.geweke import geweke_chance
from tests.lda import test_sampler, test_variational
from tests.lda.corpora import corpus

PRIOR = Prior(np.ones(3), 0.3, learn=True)


def chance(prior=PRIOR):
    """Of data from PRIOR, under a sampler that believes in `prior`."""

    def step(point, counts, rng):
        state = chain.Chain(chain.Tokens.of(corpus(counts)), prior, rng)
        state.restart(point)
        for _ in range(3):
            state.sweep()
        state.survey(learn=True)
        return state.draw()

    return geweke_chance(
        lambda rng: draw_parameters(PRIOR, rng),
        draw_counts,
        step,
        lambda point, counts: list(label_free(counts, point).values()),
        np.random.default_rng(0),
    )


def mistaken_sweep(right, wrong):
    """The sweep kernel, compiled afresh with one piece of its source changed."""
    source, scope = inspect.getsource(sweep).replace("cache=True, ", ""), {}
    assert right in source
    exec(source.replace(right, wrong), scope)
    return scope["sweep"]


@pytest.mark.slow
def test_alternating_with_fresh_data_preserves_the_prior():
    assert chance() > 1e-3


@pytest.mark.slow
def test_geweke_catches_an_ignored_word_prior():
    assert chance(replace(PRIOR, topic_word=1.0)) < 1e-3


@pytest.mark.slow
def test_geweke_catches_a_wrong_rate_for_the_learnt_prior(monkeypatch):
    monkeypatch.setattr(chain, "HYPER_RATE", 2.0)
    assert chance() < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("lowered = (float32(word_counts[old]) + beta)", "lowered = (float32(word_counts[old] + 1) + beta)"),
        ("float32(row == waiting_row)", "float32(0)"),
        ("+ beta_total", "+ beta"),
    ],
    ids=["a count is not decremented", "the predecessor's document is forgotten", "beta for V beta"],
)
def test_enumeration_catches_a_mistake_in_the_sweep(right, wrong, monkeypatch):
    monkeypatch.setattr(chain, "sweep", mistaken_sweep(right, wrong))
    states, weights, _, _ = test_sampler.exact_posterior(test_sampler.TEN_TOKENS, np.full(2, 0.5), 0.3)
    sampled = test_sampler.states_of(test_sampler.TEN_TOKENS, Prior(np.full(2, 0.5), 0.3), 60_000)
    z = test_sampler.z_scores(test_sampler.together(sampled)[None], weights @ test_sampler.together(states))
    assert z.max() > test_sampler.LIMIT


def test_the_check_catches_a_transposed_table(truth, monkeypatch):
    def scrambled(self, words=slice(None), mean=Averages.mean):
        return mean(self).T.reshape(self.shape)[:, words]

    monkeypatch.setattr(Averages, "mean", scrambled)
    assert (
        bz.check(bz.LatentDirichletAllocation(4, sweeps=40, random_state=0), truth[0]).verdict == "disagree"
    )


def test_the_comparison_with_scikit_learn_catches_an_ignored_prior(truth, monkeypatch):
    monkeypatch.setattr(
        steps, "word_weights", lambda counts, beta, real=steps.word_weights: real(counts, 1.0)
    )
    with pytest.raises(AssertionError):
        test_variational.test_the_steps_and_the_bound_equal_scikit_learns_from_an_equal_start(truth)
