import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

import bayeszoo as bz
from bayeszoo.analytic.naive_bayes import WordPredictive
from tests.densities import natural_log_density
from tests.supervised.support import mixed, penguins

KINDS = {"visits": "count", "aa": "words", "bb": "words", "cc": "words"}


def every_kind(rows=40):
    X, _, y = mixed(rows)
    rng = np.random.default_rng(1)
    X = X.assign(visits=rng.poisson(2 + 2 * (y == "q")))
    X = X.mask(rng.random(X.shape) < 0.15)
    return X.assign(aa=rng.poisson(1 + (y == "q")), bb=rng.poisson(2, rows), cc=rng.poisson(1, rows)), y


@pytest.mark.parametrize("dtype", [str, pd.CategoricalDtype(["red", "green", "blue"])])
@pytest.mark.parametrize("class_prior", [[0.4, 0.6], {"Y": 0.6, "N": 0.4}])
def test_gaps_and_unseen_levels_are_marginalised_out(class_prior, dtype):
    colour = pd.Series(["red", "red", None, "blue", "blue"], dtype=dtype, name="colour")
    model = bz.NaiveBayes(class_prior=class_prior).fit(colour, list("YYYNN"))
    with pytest.warns(bz.DataWarning, match="'green' in column 'colour'"):
        p = model.predict_proba({"colour": ["red", None, "green"]})
    np.testing.assert_allclose(p[:, 1], [9 / 11, 3 / 5, 3 / 5])
    np.testing.assert_allclose(model.predict_proba({"colour": [np.nan]}), [[0.4, 0.6]])


@pytest.mark.parametrize("column", ["a", "site", "flag", "visits"])
def test_a_gap_predicts_as_if_the_column_were_not_there(column):
    X, y = every_kind()
    with_gap = bz.NaiveBayes(kinds=KINDS).fit(X, y).predict_proba(X.assign(**{column: np.nan}))
    rest, kinds = X.drop(columns=column), {name: kind for name, kind in KINDS.items() if name != column}
    np.testing.assert_allclose(with_gap, bz.NaiveBayes(kinds=kinds).fit(rest, y).predict_proba(rest))


@pytest.mark.parametrize(
    ("peer", "levels", "kinds"), [(CategoricalNB, 4, "categorical"), (BernoulliNB, 2, None)]
)
def test_levels_equal_scikit_learns(peer, levels, kinds):
    rng = np.random.default_rng(0)
    X, y, weight = rng.integers(levels, size=(3000, 5)), rng.integers(3, size=3000), rng.random(3000)
    X[y > 0, 0] *= levels > 2  # A binary column that is on in one class only.
    new, shares = rng.integers(levels, size=(50, 5)), [0.2, 0.3, 0.5]
    expected = peer(alpha=0.5, class_prior=shares).fit(X, y, weight).predict_proba(new)
    np.testing.assert_allclose(
        bz.NaiveBayes(0.5, shares, kinds=kinds).fit(X, y, weight).predict_proba(new), expected
    )


def test_reals_have_scikit_learns_estimates_and_approach_its_predictions():
    X, _, y = mixed(20_000, 3)
    X = X[["a", "b"]]
    model, peer = bz.NaiveBayes().fit(X, y), GaussianNB(var_smoothing=0).fit(X, y)
    np.testing.assert_allclose(
        model.point_estimates()["mle"], [*peer.class_prior_, *peer.theta_.flat, *peer.var_.flat]
    )
    # A Student-t's log density differs from the normal's by about z^4 / 4n, and a probability by less.
    z = (X.to_numpy()[:, None] - peer.theta_) / np.sqrt(peer.var_)
    bound = ((3 + z**4).sum(axis=2) / (4 * peer.class_count_)).max(axis=1, keepdims=True)
    assert np.all(np.abs(model.predict_proba(X) - peer.predict_proba(X)) < bound)
    np.testing.assert_allclose(
        model.predict_proba(X), bz.GaussianDiscriminant("diag").fit(X, y).predict_proba(X), atol=1e-5
    )


def test_single_words_and_fractions_of_one_equal_scikit_learns():
    rng = np.random.default_rng(0)
    X, y = sparse.csr_array(rng.poisson(0.5, (40, 7))), rng.integers(2, size=40)
    new = sparse.vstack([sparse.eye_array(7), sparse.csr_array(rng.random((5, 7)) / 7)])
    expected = MultinomialNB(alpha=0.3, fit_prior=False).fit(X, y).predict_proba(new)
    np.testing.assert_allclose(bz.NaiveBayes(0.3, [0.5, 0.5]).fit(X, y).predict_proba(new), expected)


@given(
    st.integers(1, 6), st.integers(2, 900), st.sampled_from([0.1, 3, 70]), st.sampled_from([1e-20, 0.1, 1e4])
)
def test_documents_are_dirichlet_multinomial(classes, words, mean, size):
    rng = np.random.default_rng(0)
    concentration, counts = size * rng.uniform(0.5, 2, (classes, words)), rng.poisson(mean, (3, words)) * 1.0
    counts[1] = 0
    rising = special.gammaln(concentration[:, None] + counts) - special.gammaln(concentration[:, None])
    total = concentration.sum(axis=1, keepdims=True)
    expected = rising.sum(axis=2) - special.gammaln(total + counts.sum(axis=1)) + special.gammaln(total)
    np.testing.assert_allclose(
        WordPredictive(concentration).log_sequences(sparse.csr_array(counts)), expected, 1e-8, 1e-7
    )


def test_a_new_rows_density_is_its_gain_in_evidence():
    X, y = every_kind()
    X = X.drop(columns="visits")  # Its prior follows the data, so it is tested by itself.
    options = {
        "kinds": dict.fromkeys(["aa", "bb", "cc"], "words"),
        "prior": {"mean": 0, "kappa": 1, "nu": 3, "scale": [1, 2]},
    }
    for n in range(34, 40):
        before, after = (bz.NaiveBayes(0.7, **options).fit(X[:k], y[:k]) for k in (n, n + 1))
        assert before.score_samples(X[n : n + 1], y[n : n + 1]) == pytest.approx(
            [after.log_evidence_ - before.log_evidence_]
        )


def test_counts_are_negative_binomial():
    model = bz.NaiveBayes(class_prior=[0.5, 0.5], kinds="count").fit([[1], [3], [np.nan], [8]], [0, 0, 1, 1])
    rate = model.prior_["rate"].rate[0, 0] + np.array([2, 1])
    expected = special.softmax(stats.nbinom.logpmf(4, [5, 9], rate / (rate + 1)))
    np.testing.assert_allclose(model.predict_proba([[4]])[0], expected)
    np.testing.assert_allclose(model.point_estimates().T, [[2, 8], [4, 8] / rate, [5, 9] / rate])


def test_the_row_by_row_model_has_the_likelihood_that_predictions_use():
    X, y = every_kind(14)
    weight = np.arange(14) % 3 + 1
    model = bz.NaiveBayes(
        kinds=KINDS, prior={"mean": 0, "kappa": 2, "nu": 3, "scale": 2}, random_state=0
    ).fit(X, y, weight)
    draws = model._posterior_draws(1)
    v = {name: values[0] for name, values in draws.items()}
    prior = (
        stats.invgamma.logpdf(v["cov"], 1.5).sum()
        + stats.norm.logpdf(v["mu"], 0, np.sqrt(v["cov"] / 2)).sum()
    )
    prior += stats.expon.logpdf(v["rate"], scale=1 / model.prior_["rate"].rate).sum() + 4 * np.log(2)
    expected = prior + model._log_likelihood(draws, model._fitted_rows())[0] @ weight
    assert natural_log_density(model.to_pymc(X, y, weight))(v) == pytest.approx(expected)


def test_the_twins_agree_and_predict_alike_on_every_kind_of_column():
    X, y = every_kind(80)
    report = bz.assert_agrees(bz.NaiveBayes(kinds=KINDS, random_state=0), X, y)
    assert report.reference.kinds_ == {
        "a": "real",
        "site": "categorical",
        "b": "real",
        "flag": "binary",
        **KINDS,
    }
    np.testing.assert_allclose(
        report.sampled.predict_proba(X), report.reference.predict_proba(X), atol=1 / 1000**0.5
    )
    rows, label = report.reference.sample(3000)
    refit = bz.NaiveBayes(kinds=KINDS).fit(rows, label).summary()
    assert np.all(
        np.abs(refit["mean"] - report.reference.summary()["mean"])
        < 5 * refit["sd"] + 0.05 * refit["mean"].abs()
    )


@pytest.mark.parametrize(
    ("kind", "value", "method"),
    [(None, 1, "analytic"), (None, 0, "nuts"), ("real", 1, "analytic"), ("count", 0, "analytic")],
)
def test_constant_columns_change_no_prediction(kind, value, method):
    y = np.repeat([0, 1], [90, 10])
    x = np.random.default_rng(0).normal(3 * y)[:, None]
    kinds = dict.fromkeys(range(1, 6), kind) if kind else None
    X = np.c_[x, np.full((100, 5), value)]
    model = bz.NaiveBayes(kinds=kinds, method=method, random_state=0).fit(X, y)
    gaps = model.predict_proba(np.c_[x, np.full((100, 5), np.nan)])
    np.testing.assert_allclose(model.predict_proba(X), gaps)
    np.testing.assert_allclose(model.predict_proba(np.c_[x, np.full((100, 5), 2)]), gaps)
    if method == "analytic":
        np.testing.assert_allclose(gaps, bz.NaiveBayes().fit(x, y).predict_proba(x))


@pytest.mark.parametrize("form", [np.asarray, np.rint, stats.zscore, lambda x: x / 100])
def test_a_measurement_beside_sparse_indicators_is_real(form):
    rng = np.random.default_rng(0)
    x = rng.normal(50, 5, 500)
    X = sparse.csr_array(np.c_[np.eye(20)[rng.integers(20, size=500)], form(x)])
    assert list(bz.NaiveBayes().fit(X, x > 50).kinds_.values()) == ["words"] * 20 + ["real"]
    assert cross_val_score(bz.NaiveBayes(), X, x > 50).mean() > 0.9


def test_a_word_in_every_document_stays_a_word():
    counts = sparse.csr_array(np.random.default_rng(0).poisson([9] + [0.3] * 30, (100, 31)))
    for X in (counts, TfidfTransformer().fit_transform(counts)):
        assert set(bz.NaiveBayes().fit(X, np.arange(100) % 2).kinds_.values()) == {"words"}


def test_a_column_stops_being_binary_when_a_third_value_arrives():
    model = bz.NaiveBayes().partial_fit([[0], [1], [1]], list("aab"), classes=list("abc"))
    assert (model.kinds_, list(model.classes_)) == ({0: "binary"}, list("abc"))
    model.partial_fit([[0.5], [0.5]], list("cb"))
    pd.testing.assert_frame_equal(
        model.summary(), bz.NaiveBayes().fit([[0], [1], [1], [0.5], [0.5]], list("aabcb")).summary()
    )


def test_the_house_votes(shared):
    votes = pd.read_csv(shared / "tables" / "house-votes-84.data", header=None, na_values="?")
    X, y = votes.iloc[:, 1:], votes[0]
    model = bz.NaiveBayes().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X[X.isna().all(axis=1)]), [[268 / 437, 169 / 437]])
    by_hand = np.log([[268.0, 169.0]] * len(X))
    for _, column in X.items():
        table = pd.crosstab(column, y) + 1
        by_hand += np.log(table / table.sum()).reindex(column).fillna(0).to_numpy()
    np.testing.assert_allclose(model.predict_proba(X), special.softmax(by_hand, axis=1))
    assert cross_val_score(model, X, y).mean() > 0.88


def test_the_penguins_with_their_gaps(shared):
    assert cross_val_score(bz.NaiveBayes(), *penguins(shared)).mean() > 0.96


def test_twenty_newsgroups(shared):
    def read(part):
        folder = shared / "topics" / "newsgroups"
        lines = (
            gzip.decompress((folder / f"{part}.ldac.gz").read_bytes()).decode().replace(":", " ").splitlines()
        )
        pairs = [np.array(line.split()[1:], dtype=np.int32) for line in lines]
        flat, starts = np.concatenate(pairs), np.cumsum([0, *(len(p) // 2 for p in pairs)])
        return sparse.csr_array((flat[1::2], flat[::2], starts), (len(lines), 61_188)), np.loadtxt(
            folder / f"{part}.labels", int
        )

    train, test = read("train"), read("test")
    model, peer = bz.NaiveBayes().fit(*train), MultinomialNB().fit(*train)
    concentration = model.posterior_["word_p"].concentration
    np.testing.assert_allclose(
        np.log(concentration / concentration.sum(axis=1, keepdims=True)), peer.feature_log_prob_
    )
    # The peer plugs in those means, where this model averages over them. McNemar's test finds no difference.
    gain = (model.predict(test[0]) == test[1]) * 1 - (peer.predict(test[0]) == test[1])
    assert abs(gain.sum()) < 4 * np.sqrt(np.count_nonzero(gain))
    assert model.score(*test) > 0.75


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"kinds": "count"}, {"n": [1, 2.5]}, "column 'n', row 1, is 2.5, but a count must be a whole"),
        ({"kinds": {"m": "count"}}, {"n": [1, 2]}, "kinds names 'm'"),
        ({"kinds": "poisson"}, {"n": [1, 2]}, "kinds must be one of"),
        ({}, sparse.csr_array([[1.0], [-1.0]]), "Negative values in data"),
        ({"class_prior": [0.5, 0.9]}, {"n": [1, 2]}, "must sum to 1"),
        ({"class_prior": {0: 1}}, {"n": [1, 2]}, "no value for 1"),
    ],
)
def test_refusals(options, X, message):
    with pytest.raises(bz.InputError, match=message):
        bz.NaiveBayes(**options).fit(X, [0, 1])
