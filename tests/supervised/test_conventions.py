"""What all four supervised models promise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import bayeszoo as bz
from tests.supervised.support import mixed

EXACT = [bz.LinearRegression(), bz.GaussianDiscriminant(), bz.NaiveBayes()]
ALL = [*EXACT, bz.LogisticRegression(method="analytic", random_state=0)]
every_model = pytest.mark.parametrize("model", ALL, ids=repr)

MONTE_CARLO = "The posteriors are equal, but predictions from draws differ by Monte Carlo error."
EXCEPTIONS = {
    bz.LogisticRegression: {
        f"check_sample_weight_equivalence_on_{kind}_data": MONTE_CARLO for kind in ("dense", "sparse")
    }
}


def data_for(model, rows=60):
    X, y, kind = mixed(rows, 3)
    return X, kind if is_classifier(model) else y


def predictions(model, X):
    return model.predict_proba(X) if is_classifier(model) else np.transpose(model.predict(X, return_std=True))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [*ALL, pytest.param(bz.LogisticRegression(draws=200, tune=150, chains=2), marks=pytest.mark.slow)],
    ids=repr,
)
def test_scikit_learns_estimator_checks(model):
    check_estimator(model, expected_failed_checks=EXCEPTIONS.get(type(model)))


@every_model
def test_cross_validation_on_text_columns_and_in_a_sparse_pipeline(model):
    X, y = data_for(model, 300)
    encoder = make_column_transformer(
        (OneHotEncoder(), ["site"]), remainder="passthrough", sparse_threshold=1
    )
    assert cross_val_score(model, X, y, cv=3).mean() > 0.45
    assert (
        cross_val_score(make_pipeline(encoder, model), X.assign(a=X.a.abs(), b=X.b.abs()), y, cv=3).mean()
        > 0.35
    )


@pytest.mark.parametrize(
    "model",
    [*EXACT, bz.LinearRegression(prior="evidence"), *map(bz.GaussianDiscriminant, ("tied", "diag"))],
    ids=repr,
)
@given(
    st.sampled_from(["a", "flag"]),
    st.sampled_from([1e-9, -3.0, 1e9]),
    st.sampled_from([0, 7, -1e5]),
    st.sampled_from([5, 60]),
)
def test_units_and_origins_never_change_a_prediction(model, column, unit, origin, rows):
    X, y = data_for(model)
    X = X[X.site.isin(X.site[:rows])]
    # Flags are all alike in the first rows. A regression cannot learn a unit from that, so it gets both values.
    X = X if is_classifier(model) else X.assign(flag=np.arange(len(X)) % 2)
    moved = X.assign(**{column: unit * (X[column] + origin)})
    first, second = (predictions(clone(model).fit(frame[:rows], y[:rows]), frame) for frame in (X, moved))
    np.testing.assert_allclose(first, second, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("method", ["analytic", "nuts"])
def test_units_and_origins_do_not_change_logistic_predictions(method):
    X, _, y = mixed(classes=3)
    moved = X.assign(a=1e9 * (X.a - 1e4), flag=7 + X.flag / 1000)
    first, second = (
        bz.LogisticRegression(method=method, random_state=0).fit(f, y).predict_proba(f) for f in (X, moved)
    )
    # Rounding can send a sampler down another path. A probability's sd is below 0.25 here.
    np.testing.assert_allclose(
        first, second, atol=1e-6 if method == "analytic" else 4 * 0.25 * np.sqrt(2 / 2000)
    )


@pytest.mark.parametrize("model", EXACT, ids=repr)
def test_levels_and_classes_may_first_appear_in_a_later_block(model):
    X, y = data_for(model, 20_000)
    whole = clone(model).fit(X, y)
    order = np.lexsort([y.to_numpy(), X.site.to_numpy()])[::-1]
    pieces = clone(model)
    for rows in np.split(order, [1, 50, 50, 9000]):
        pieces.partial_fit(X.iloc[rows], y.iloc[rows])
    pd.testing.assert_frame_equal(pieces.summary(), whole.summary(), rtol=1e-8)
    assert bz.compare({"whole": whole, "pieces": pieces})["log_bayes_factor"].abs().max() < 1e-6


@every_model
def test_predictions_follow_the_new_rows_by_name(model, tmp_path):
    X, y = data_for(model)
    X = X.rename(columns={"site": "a/b é"})
    clone(model).fit(X, y).save(tmp_path / "model.nc")
    fit = bz.load(tmp_path / "model.nc")
    every = predictions(fit, X)
    for size in (0, 1, 5, 7):
        np.testing.assert_allclose(predictions(fit, X.iloc[:size, ::-1]), every[:size])
    assert fit.point_estimates()["map"].notna().all()
    with pytest.raises(bz.InputError, match="lacks the fit's column 'b'"):
        fit.predict(X.rename(columns={"b": "c"}))
    np.testing.assert_allclose(predictions(fit, X.assign(id=1)), every)


@pytest.mark.parametrize("model", EXACT, ids=repr)
def test_an_update_refuses_a_new_column(model):
    X, y = data_for(model)
    with pytest.raises(bz.InputError, match="did not have: 'c'"):
        clone(model).fit(X, y).partial_fit(X.assign(c=X.a), y)


@pytest.mark.parametrize("model", [m for m in ALL if not isinstance(m, bz.NaiveBayes)], ids=repr)
def test_under_drop_a_new_row_with_a_gap_keeps_its_place(model):
    X, y = data_for(model)
    fit, new = clone(model).fit(X, y), X.assign(a=X.a.mask(X.index == 1))
    with pytest.raises(bz.InputError, match=r"row 1, is missing.*missing='drop'"):
        fit.predict(new)
    with pytest.warns(bz.DataWarning, match="rows have missing values"):
        found, nothing = fit.set_params(missing="drop").predict(new), fit.predict(new[1:2])
    assert pd.isna([found[1], *nothing]).all()
    assert np.delete(found, 1).tolist() == pytest.approx(fit.predict(X.drop(1)).tolist())


@every_model
@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_and_arrow_columns_give_the_same_fit(model, backend):
    X, y = data_for(model)
    other = clone(model).fit(X.convert_dtypes(dtype_backend=backend), y.convert_dtypes(dtype_backend=backend))
    np.testing.assert_allclose(predictions(other, X), predictions(clone(model).fit(X, y), X))


@every_model
def test_gaps_in_y_are_an_error_or_are_dropped(model):
    X, y = data_for(model)
    with pytest.raises(bz.InputError, match="row 2, is missing"):
        clone(model).fit(X, y.mask(y.index == 2))
    with pytest.warns(bz.DataWarning, match="Left out 1 of 60"):
        dropped = clone(model).set_params(missing="drop").fit(X, y.mask(y.index == 2))
    pd.testing.assert_frame_equal(dropped.summary(), clone(model).fit(X.drop(2), y.drop(2)).summary())


@pytest.mark.filterwarnings("ignore:Left out")
@every_model
def test_under_drop_a_table_with_gaps_can_be_cross_validated(model):
    X, y = data_for(model, 150)
    X, dropping = X.assign(a=X.a.mask(X.index % 10 == 0)), clone(model).set_params(missing="drop")
    assert cross_val_score(dropping, X, y, cv=3, error_score="raise").mean() > 0.4
    kept = X.index if isinstance(model, bz.NaiveBayes) else X.dropna().index
    assert dropping.fit(X, y).score(X, y) == dropping.score(X.loc[kept], y[kept])


@every_model
def test_a_row_number_among_the_columns_is_noticed(model):
    X, y = data_for(model)
    with pytest.warns(bz.DataWarning, match="'index'"):
        clone(model).fit(X.reset_index(), y)


@every_model
def test_a_stray_word_among_numbers_is_not_a_category(model):
    X, y = data_for(model)
    with pytest.raises(bz.InputError, match="column 'a', row 4, is 'oops', but a number is needed"):
        clone(model).fit(X.assign(a=X.a.astype(str).mask(X.index == 4, "oops")), y)


@every_model
def test_arviz_can_score_the_fit(model):
    import arviz as az

    fit = clone(model).set_params(random_state=0).fit(*data_for(model, 150))
    ours = bz.compare({"only": fit}, by="loo")["elpd"].item()
    assert az.loo(fit.add_predictive()).elpd == pytest.approx(ours, abs=0.5)


@pytest.mark.parametrize("labels", [[False, True], [3, 10], ["a/b", "é"]])
@pytest.mark.parametrize("model", ALL[1:], ids=repr)
def test_classes_keep_their_type_and_are_sorted(model, labels):
    y = pd.Categorical(np.repeat(labels, 10), labels[::-1])
    fit = clone(model).fit(np.arange(20.0)[:, None], y)
    assert [(type(v), v) for v in fit.predict([[0], [19]]).tolist()] == [(type(v), v) for v in labels]
    assert fit.classes_.tolist() == labels


def test_a_target_of_the_other_kind_points_to_the_other_model():
    X, y, kind = mixed()
    with pytest.raises(bz.InputError, match="use LogisticRegression"):
        bz.LinearRegression().fit(X, kind)
    with pytest.raises(bz.InputError, match="use LinearRegression"):
        bz.NaiveBayes().fit(X, y)
    with pytest.warns(bz.DataWarning, match="use LinearRegression"):
        bz.NaiveBayes().fit(X, (100 * y).round())
