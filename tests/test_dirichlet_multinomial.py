import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.models import dirichlet_multinomial
from tests.densities import implied_log_density, natural_log_density

TABLE, PRIOR = np.array([[3, 0, 2], [1, 4, 1]]), [2.0, 1.0, 3.0]


def test_the_reference_equals_a_grid():
    model = bz.DirichletMultinomial(PRIOR).fit(TABLE)
    # Gauss-Legendre over the simplex is exact for these polynomials.
    nodes, weights = np.polynomial.legendre.leggauss(20)
    u, v = (axis.ravel() for axis in np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2))
    p = np.column_stack([u, (1 - u) * v, (1 - u) * (1 - v)])
    joint = np.outer(weights, weights).ravel() / 4 * (1 - u) * stats.dirichlet.pdf(p.T, PRIOR)
    for row in TABLE:
        joint = joint * stats.multinomial.pmf(row, row.sum(), p)
    mean = joint @ p / joint.sum()
    assert model.log_evidence_ == pytest.approx(np.log(joint.sum()))
    np.testing.assert_allclose(
        model.summary()[["mean", "sd"]].T, [mean, np.sqrt(joint @ (p - mean) ** 2 / joint.sum())]
    )
    new = joint @ stats.multinomial.pmf([1, 1, 2], 4, p) / joint.sum()
    assert model.score_samples([[1, 1, 2]]) == pytest.approx([np.log(new)])
    np.testing.assert_allclose(
        model.point_estimates()[["mle", "map"]].T, [np.array([4, 4, 3]) / 11, np.array([5, 4, 5]) / 14]
    )


@pytest.mark.parametrize("y", [TABLE, np.array([2, 0])], ids=["table", "labels"])
def test_statistics_rows_and_scipy_give_one_density(y):
    data = {"y": y, "groups": ["a", "b"], "sample_weight": [2, 1]}
    model = bz.DirichletMultinomial(PRIOR).fit(**data)
    target = dirichlet_multinomial.target(model.prior_, model._counts)
    values, sampled = implied_log_density(target, lambda v: v["p"][:, :-1].ravel(), np.random.default_rng(0))
    table = y if y.ndim == 2 else np.eye(3, dtype=int)[y]
    rows = stats.multinomial.logpmf(table, table.sum(axis=1), values["p"])
    expected = stats.dirichlet.logpdf(values["p"].T, PRIOR).sum() + rows @ [2, 1]
    assert sampled == pytest.approx(expected)
    assert natural_log_density(model.to_pymc(**data))(values) == pytest.approx(expected)


def test_labels_and_counts_give_one_posterior():
    labels = pd.Series(list("abacca"))
    forms = [labels, labels.value_counts().sort_index(), {"a": 3, "b": 1, "c": 2}, pd.get_dummies(labels)]
    fits = [bz.DirichletMultinomial().fit(y) for y in forms]
    fits.append(bz.DirichletMultinomial().fit(list("cab"), sample_weight=[2, 3, 1]))
    for fit in fits:
        assert fit.summary()["mean"].to_dict() == pytest.approx({"p[a]": 4 / 9, "p[b]": 2 / 9, "p[c]": 3 / 9})


def test_a_scanned_file_is_never_read_whole(tmp_path, monkeypatch):
    (tmp_path / "votes.csv").write_text("vote\na\nb\na\n")
    column = bz.scan_table(tmp_path / "votes.csv")["vote"]
    monkeypatch.setattr(type(column), "compute", None)
    assert bz.DirichletMultinomial().fit(column).posterior_.alpha.tolist() == [3, 2]


def test_a_mapping_declares_categories_and_matches_by_label():
    model = bz.DirichletMultinomial({"z": 5, "a": 1, "unseen": 2}).fit(["a", "z", "a"])
    assert model.summary()["mean"].to_dict() == pytest.approx(
        {"p[z]": 6 / 11, "p[a]": 3 / 11, "p[unseen]": 2 / 11}
    )


def test_the_sampler_keeps_a_flat_prior_flat():
    summary = bz.assert_agrees(bz.DirichletMultinomial([1, 1, 1], random_state=0), []).reference.summary()
    np.testing.assert_allclose(summary[["mean", "sd"]], [[1 / 3, np.sqrt(1 / 18)]] * 3)


@pytest.mark.parametrize(
    ("concentration", "y"), [(1, ["only"]), (1, [[0, 0]]), (1, [[1e12, 3, 0, 5e11]]), (0.1, [[5, 0, 0]])]
)
def test_the_twins_agree_at_the_edges(concentration, y):
    bz.assert_agrees(bz.DirichletMultinomial(concentration, random_state=0), y)


def test_simulated_labels_follow_the_shares():
    model = bz.DirichletMultinomial(random_state=0, draws=500).fit(
        list("aaabcc") * 5, groups=[0, 0, 0, 1, 1, 1] * 5
    )
    simulated = model.add_predictive()["posterior_predictive"]["y"].to_numpy()[..., 3].ravel()
    assert stats.chisquare(np.bincount(simulated), len(simulated) * model.predict_proba(1)[0]).pvalue > 1e-4


@pytest.mark.parametrize(
    ("concentration", "y", "message"),
    [
        (1, [120, 45, 33], "labels or counts"),
        (1, [[1, -2]], "column 1, row 0, is -2"),
        (1, [0.5, 0.5], "a label is text or a whole number"),
        (1, [], "no categories"),
        ([1, 2], list("abc"), r"concentration \(for 'a', 'b', 'c'\)"),
        ({"a": 1}, list("ab"), "no value for 'b'"),
    ],
)
def test_bad_input_is_named(concentration, y, message):
    with pytest.raises(bz.InputError, match=message):
        bz.DirichletMultinomial(concentration).fit(y)


def test_penguin_species_by_island(shared):
    penguins = pd.read_csv(shared / "tables/penguins.csv")
    report = bz.assert_agrees(
        bz.DirichletMultinomial(random_state=0), penguins["species"], groups=penguins["island"]
    )
    expected = pd.crosstab(penguins["island"], penguins["species"], normalize="index")
    np.testing.assert_allclose(report.reference.point_estimates()["mle"], expected.to_numpy().ravel())


def test_a_tally_by_pandas_is_counts_whatever_its_labels():
    ratings = pd.Series([1] * 10 + [2] * 10 + [3] * 4)
    for labels in (ratings, ratings.rename("stars"), ratings.map(" abc".__getitem__)):
        expected = bz.DirichletMultinomial().fit(labels).summary()
        for tally in (labels.value_counts(), labels.to_frame("y").groupby("y").size()):
            pd.testing.assert_frame_equal(bz.DirichletMultinomial().fit(tally).summary(), expected)
