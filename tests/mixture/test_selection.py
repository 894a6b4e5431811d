import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayeszoo as bz
from tests.mixture.support import em, table


def planted(structure, rows=900):
    rng = np.random.default_rng(0)
    label, noise = np.arange(rows) % 3, rng.normal(size=(rows, 2))
    shapes = {
        "full": [[[2, 0], [1.5, 0.5]], [[1, 0], [-1, 0.5]], [[0.5, 0], [0, 2]]],
        "tied": [[[2, 0], [1.5, 0.5]]] * 3,
        "diag": [np.diag([2, 0.5]), np.diag([0.5, 2]), np.eye(2)],
        "spherical": [0.5 * np.eye(2), np.eye(2), 2 * np.eye(2)],
    }
    return np.array([[0, 0], [12, 0], [0, 12]])[label] + np.matvec(np.array(shapes[structure])[label], noise)


@pytest.mark.parametrize("structure", ["full", "tied", "diag", "spherical"])
def test_bic_finds_the_planted_size_and_structure(structure):
    X = planted(structure)
    found = bz.select_components(X, range(1, 6), random_state=0)
    assert found.best == {"n_components": 3, "covariance_type": structure} and not found.notes
    assert found.table["bic"].iloc[0] == pytest.approx(em(3, structure).fit(X).bic(X), abs=0.1)


def test_held_out_likelihood_peaks_where_k_means_keeps_improving():
    X = planted("full", 300)
    options = {"covariance_types": ["full"], "criterion": "held_out", "kmeans": True, "model": em()}
    found = bz.select_components(X, [1, 2, 3, 6, 12], **options)
    by_size = found.table.set_index("n_components").sort_index()
    assert found.n_components == 3 and found.model.means_.shape == (3, 2)
    assert by_size["kmeans_distortion"].is_monotonic_decreasing
    assert np.all(by_size["held_out"] < by_size["log_likelihood"] / 300)
    assert len(found.plot().axes) == 3 and "Best by held_out: n_components=3" in repr(found)
    plt.close("all")


def test_old_faithful_gets_the_model_that_mclust_chooses(shared):
    found = bz.select_components(table(shared, "faithful"), range(1, 6), random_state=0)
    assert found.best == {"n_components": 3, "covariance_type": "tied"}


@pytest.mark.parametrize("prior", [None, "flat"])
def test_a_collapsed_fit_never_wins(prior):
    found = bz.select_components([0, 0, 0, 0, 5, 5, 5, 5], range(1, 4), model=em(prior=prior))
    assert found.n_components == 1
    assert found.table["collapsed"].tolist() == (found.table["n_components"] > 1).tolist()
    assert "2 distinct values" in found.table["note"].iloc[-1]


def test_weights_and_gaps_are_scored_and_a_short_range_is_pointed_out():
    X = planted("full", 150)
    X[::7, 0] = np.nan
    found = bz.select_components(X, [1, 2], sample_weight=np.full(150, 2), random_state=0)
    assert "larger one" in found.notes[0] and found.table["held_out"].notna().all()
    twice = np.repeat(X, 2, axis=0)
    assert found.table["bic"].iloc[0] == pytest.approx(em(**found.best).fit(twice).bic(twice), abs=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 3}, "range"),
        ({"n_components": [0, 1]}, "at least 1"),
        ({"folds": 1}, "folds"),
        ({"criterion": "aic"}, "held_out"),
        ({"covariance_types": ["round"]}, "covariance_types"),
        ({"model": bz.Gaussian()}, "GaussianMixture"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.select_components(planted("full", 30), **{"n_components": [1]} | options)
