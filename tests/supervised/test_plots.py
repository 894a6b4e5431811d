import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayeszoo as bz
from tests.supervised.support import mixed

X, Y, KIND = mixed(classes=3)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_fit_is_drawn_with_its_predictive_band():
    frame = X[["a"]].set_axis(["cost in $ and $^"], axis=1)
    model = bz.LinearRegression().fit(frame, Y)
    figure = bz.plot_fit(model)
    figure.draw_without_rendering()
    (points, band, _), (line,) = figure.axes[0].collections, figure.axes[0].lines
    np.testing.assert_allclose(points.get_offsets(), np.column_stack([X.a, Y]))
    np.testing.assert_allclose(line.get_ydata(), model.predict(np.c_[line.get_xdata()]))
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(model.predict_interval(frame)[1].max())


def test_class_curves_sum_to_one_along_the_strongest_column():
    ax = bz.plot_fit(bz.LogisticRegression(method="analytic", random_state=0).fit(X, KIND)).axes[0]
    assert ax.get_xlabel() == "a"
    np.testing.assert_allclose(sum(line.get_ydata() for line in ax.lines), 1)


def test_the_forest_shows_both_twins():
    report = bz.check(bz.LinearRegression(random_state=0), X, Y)
    ax = bz.plot_coefficients(report, standardize=False).axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == list(report.reference.coords_["column"])
    np.testing.assert_allclose(ax.lines[0].get_xdata(), report.reference.coef_)
    np.testing.assert_allclose(ax.lines[1].get_xdata(), report.sampled.summary()["mean"][1:-1])


def test_the_forest_names_the_fits_of_a_dict():
    fits = {"$weak$": bz.LinearRegression().fit(X, Y), "a only": bz.LinearRegression().fit(X[["a"]], Y)}
    figure = bz.plot_coefficients(fits)
    assert [text.get_text() for text in figure.legends[0].texts] == [r"\$weak\$", "a only"]
    assert np.isfinite(figure.axes[0].lines[1].get_xdata()).tolist() == [True, False, False, False, False]


def test_the_discriminant_is_drawn_beside_logistic_regression():
    axes = bz.plot_boundary(bz.GaussianDiscriminant().fit(X, KIND)).axes
    assert [ax.get_title() for ax in axes] == ["GaussianDiscriminant (full)", "LogisticRegression"]
    assert (axes[0].get_xlabel(), axes[0].get_ylabel()) == ("a", "b")
    assert (
        len(
            bz.plot_boundary(
                bz.NaiveBayes(), bz.GaussianDiscriminant("tied"), X=X, y=KIND, columns=["b", "a"]
            ).axes
        )
        == 2
    )
    with pytest.raises(bz.InputError, match="Pass X and y"):
        bz.plot_boundary(bz.NaiveBayes())
    with pytest.raises(bz.InputError, match="'site' is not a column of numbers"):
        bz.plot_boundary(bz.NaiveBayes(), X=X, y=KIND, columns=["a", "site"])
