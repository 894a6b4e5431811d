"""The verdict, the topics that reproduce, and the plots."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.analytic.lda import fit
from bayeszoo.estimators.lda import summary
from bayeszoo.models.lda.chain import Chain
from bayeszoo.plots import lda as plots
from tests.lda.corpora import matched

LDA = bz.LatentDirichletAllocation


def test_the_twins_agree_on_planted_topics_and_every_topic_reproduces(report, truth):
    assert report.verdict == "agree", report
    assert report.tables["Topics"][["in_every_chain", "in_reference"]].all(axis=None)
    assert report.sampled.n_rows_ == report.reference.n_rows_ == 160
    assert report.sampled.coords_["document"] == report.reference.coords_["document"]
    assert matched(truth[1], report.sampled.topic_word_)[1].max() < 0.1


def test_one_seed_gives_one_report(truth):
    first, second = (bz.check(LDA(4, sweeps=20, random_state=3), truth[0]) for _ in range(2))
    pd.testing.assert_frame_equal(first.table, second.table, check_exact=True)


def test_a_sampler_that_does_not_move_disagrees(truth, monkeypatch):
    monkeypatch.setattr(Chain, "sweep", lambda self, beta=None: None)
    assert bz.check(LDA(4, sweeps=100, random_state=0), truth[0]).verdict == "disagree"


def test_a_broken_reference_is_called_unreliable(truth, monkeypatch):
    def blurred(*arguments, real=fit.fit):
        solution = real(*arguments)
        return replace(solution, word_counts=solution.word_counts + 20)

    monkeypatch.setattr(fit, "fit", blurred)
    report = bz.check(LDA(4, random_state=0), truth[0])
    assert report.verdict == "inconclusive"
    assert "reference is unreliable" in report.reason


def test_topics_in_noise_do_not_reproduce():
    noise = np.random.default_rng(0).poisson(0.3, (100, 200))
    report = bz.check(LDA(5, 0.1, sweeps=100, random_state=0), noise)
    assert report.verdict != "agree"
    assert "different modes" in report.reason
    assert not report.tables["Topics"]["in_every_chain"].any()
    assert report.notes[1].startswith("Reproduced by every chain: no topic.")
    with pytest.warns(bz.ConvergenceWarning, match="0 of 5 topics"):
        LDA(5, 0.1, sweeps=100, random_state=0).fit(noise)


@pytest.mark.parametrize(
    ("options", "rows", "reason"),
    [({"chains": 1}, 200, "One chain"), ({"sweeps": 60, "tune": 57}, 200, "too short"), ({}, 9, "held out")],
)
def test_nothing_is_claimed_that_was_not_seen(options, rows, reason, truth):
    report = bz.check(LDA(4, **{"sweeps": 100, **options}, random_state=0), truth[0][:rows])
    assert report.verdict == "inconclusive"
    assert reason in report.reason


@pytest.fixture(scope="module")
def supplied(truth):
    return LDA(4, 0.2, 0.5, draws=200, random_state=1).fit(truth[0]).trace_.draws


def test_supplied_draws_are_aligned_and_judged(truth, supplied):
    model, rng = LDA(4, 0.2, 0.5, random_state=0), np.random.default_rng(0)
    draws = supplied
    shuffled = {name: values.copy() for name, values in draws.items()}
    for index in np.ndindex(2, 200):
        order = rng.permutation(4)
        shuffled["topic_word"][index] = draws["topic_word"][index][order]
        shuffled["doc_topic"][index] = draws["doc_topic"][index][:, order]
    report = bz.check(model, truth[0], idata=shuffled)
    assert report.verdict == "agree", report
    assert report.tables["Topics"]["in_reference"].all()
    for name, values in draws.items():
        np.testing.assert_array_equal(report.sampled.trace_.draws[name], values)
    flattened = draws | {"topic_word": (draws["topic_word"] + 1 / 120) / 2}
    assert bz.check(model, truth[0], idata=flattened).verdict == "disagree"


@pytest.mark.parametrize("small", [5000, 10], ids=["every quantity diagnosed", "a large model"])
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda values: values[:, :5], "too short"),
        (lambda values: np.broadcast_to(values[:, :1], values.shape), "stuck"),
        (lambda values: np.where(np.arange(200)[:, None, None] == 7, np.nan, values), "not all finite"),
    ],
    ids=["short", "stuck", "NaN"],
)
def test_short_stuck_or_broken_draws_never_agree(spoil, reason, small, truth, supplied, monkeypatch):
    monkeypatch.setattr(summary, "SMALL", small)
    spoilt = {name: spoil(values) for name, values in supplied.items()}
    report = bz.check(LDA(4, 0.2, 0.5, random_state=0), truth[0], idata=spoilt)
    assert report.verdict == "inconclusive"
    assert reason in report.reason


def test_supplied_counts_are_not_taken_for_probabilities(truth, supplied):
    with pytest.raises(bz.InputError, match="topic_word must hold probabilities"):
        bz.check(LDA(4, 0.2, 0.5), truth[0], idata=supplied | {"topic_word": 1.02 * supplied["topic_word"]})


def test_the_plots_show_the_fit(report):
    model = report.sampled
    words = report.plot("words").axes[1]
    expected = model.word_intervals().loc[1]
    np.testing.assert_allclose([bar.get_width() for bar in words.patches], expected["mean"])
    np.testing.assert_allclose(np.array(words.collections[0].get_segments())[..., 0], expected.iloc[:, 2:])
    mix = plots.plot_topic_mix(model, model.coords_["document"][3]).axes[0]
    np.testing.assert_allclose([bar.get_width() for bar in mix.patches], np.sort(model.doc_topic_[3])[::-1])
    np.testing.assert_array_equal(
        report.plot("sweeps").axes[0].lines[1].get_ydata(), model.sampled_.log_joint[1]
    )
    assert np.diff(plots.plot_sweeps(report.reference).axes[0].lines[0].get_ydata()).min() >= 0
    diagonal = report.plot("matching").axes[0].images[0].get_array().diagonal()
    np.testing.assert_allclose(diagonal, report.tables["Topics"]["between_twins"])
    plt.close("all")


def test_the_default_mix_is_not_that_of_an_empty_document():
    model = LDA(2, sweeps=20, random_state=0).fit({"blank": "", "pets": "cat dog", "money": "tax bank"})
    assert plots.plot_topic_mix(model).axes[0].get_title() == "Document pets"
    plt.close("all")


def test_words_stay_text_in_plots_and_pages():
    tokens = [["$\\bad{$", "<script>x"] * 5, ["cat", "dog"] * 5] * 6
    page = bz.check(LDA(2, sweeps=20, random_state=0), tokens).to_html()
    assert "&lt;script&gt;x" in page
    assert "<script" not in page
