"""The triangular factor, the design matrix and formulas."""

import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import cross_val_score

import bayeszoo as bz
from bayeszoo.core.design import Factor
from bayeszoo.core.supervised import Table
from bayeszoo.core.threads import cores
from bayeszoo.estimators.design import sums
from bayeszoo.estimators.design.matrix import factor_of
from bayeszoo.estimators.supervised.columns import kind_of
from tests.supervised.support import mixed

X, Y, KIND = mixed()
FRAME = X.assign(y=Y, kind=KIND, **{"odd name": Y.abs() + 1})


@given(st.integers(1, 30), st.integers(1, 6), st.integers(0, 30), st.sampled_from([0, 1e8]))
def test_merged_factors_hold_the_weighted_scatter(rows, columns, cut, origin):
    rng = np.random.default_rng(rows)
    values, weights = rng.normal(size=(rows, columns)), rng.integers(3, size=rows) + (np.arange(rows) == 0)
    first, second = (
        Factor.of(values[s] + origin, weights=weights[s]) for s in (slice(cut), slice(cut, None))
    )
    merged = first.merge(second)
    np.testing.assert_allclose(merged.mean - origin, np.average(values, 0, weights), atol=1e-6)
    gaps = values - np.average(values, 0, weights)
    np.testing.assert_allclose(merged.root.T @ merged.root, gaps.T * weights @ gaps, atol=1e-5)


@given(st.integers(1, 40), st.lists(st.integers(1, 6), min_size=1, max_size=3), st.sampled_from([0, 1e8]))
def test_levels_give_the_factor_of_their_indicators(rows, sizes, origin):
    rng, ends = np.random.default_rng(rows), np.cumsum([0, *sizes])
    codes = rng.integers(ends[:-1], ends[1:], (rows, len(sizes)), dtype=np.int32)
    numbers, y, weight = origin + rng.normal(size=(rows, 2)), rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    found = factor_of(Table(numbers, codes, numbers[:, :0]), list(map(slice, ends[:-1], ends[1:])), y, weight)
    values = np.column_stack([numbers - origin, (codes[..., None] == np.arange(ends[-1])).any(axis=1), y])
    mean = np.average(values, 0, weight)
    np.testing.assert_allclose(found.mean - origin * (np.arange(len(mean)) < 2), mean, atol=1e-7)
    np.testing.assert_allclose(
        found.root.T @ found.root, (values - mean).T * weight @ (values - mean), atol=1e-10
    )


def test_predictions_never_hold_the_whole_matrix_of_indicators():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": pd.Categorical(rng.integers(400, size=60_000))})
    y = frame["shop"].cat.codes % 7 + rng.normal(size=len(frame))
    bz.LinearRegression().fit(frame[:9], y[:9]).score(frame[:9], y[:9])  # Compiling would count too.
    tracemalloc.start()
    model = bz.LinearRegression().fit(frame, y)
    score, densities = model.score(frame, y), model.log_predictive(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score == pytest.approx(1 - ((y - y.groupby(frame["shop"]).transform("mean")).var() / y.var()))
    assert densities.mean() == pytest.approx(-np.log(2 * np.pi * np.e) / 2, abs=0.02)
    # Each thread holds up to three arrays of 16 MB.
    assert peak < (cores() + 0.5) * 3 * 2**24


@pytest.mark.parametrize("intercept", [True, False])
def test_plain_columns_are_coded_as_their_formula_would(intercept):
    plain = bz.LinearRegression(fit_intercept=intercept).fit(X, Y)
    written = bz.LinearRegression(fit_intercept=intercept, formula="y ~ .").fit(X, Y)
    pd.testing.assert_frame_equal(plain.summary(), written.summary())
    assert ("coef[site[T.south]]" if intercept else "coef[site[north]]") in plain.summary().index


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a * site + I(b ** 2)",
        "log(`odd name`) ~ 0 + C(site, Treatment('west')) + C(flag):a",
        "y ~ C(site, contr.treatment(base='south')) + np.sqrt(`odd name`) + I(a > 3)",
        "y ~ C(site, Sum) + bs(a, df=4) + poly(b, 2) + center(flag)",
        "y ~ C(site, levels=['west', 'south', 'north']) + cr(a, df=3, constraints='center')",
        "y ~ 1",
    ],
)
def test_a_formula_gives_formulaics_least_squares_and_survives_saving(formula, tmp_path):
    y, design = formulaic.model_matrix(formula, FRAME.astype({"flag": float}))
    coefficients = np.linalg.lstsq(design, y.iloc[:, 0])[0]
    model = bz.LinearRegression(formula=formula, prior="flat").fit(FRAME)
    np.testing.assert_allclose(model.summary()["mean"][:-1], coefficients)
    model.save(tmp_path / "model.nc")
    for fit in (model, bz.load(tmp_path / "model.nc")):
        np.testing.assert_allclose(fit.predict(FRAME.drop(columns="y")[7:9]), (design @ coefficients)[7:9])


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ site",
        "y ~ a + site + center(b)",
        "log(`odd name`) ~ C(site, Sum) + C(flag) * a + bs(b, df=4)",
        "y ~ C(site, Poly) + C(site):a",
        "y ~ C(site, levels=['west', 'moon', 'south', 'north']) + C(flag):b",
        "y ~ a * site + C(a > 3, Helmert)",
    ],
)
def test_a_term_summed_by_level_gives_the_factor_of_the_whole_design(formula, monkeypatch):
    summed, by_level = [], sums._by_level
    monkeypatch.setattr(sums, "_by_level", lambda *given: summed.append(1) or by_level(*given))
    monkeypatch.setattr(sums, "_FEW_CELLS", 0)
    monkeypatch.setattr(sums, "_CELLS_AT_ONCE", 1)
    weight, north = np.arange(len(FRAME)) % 3 / 2, FRAME.site == "north"
    model = bz.LinearRegression(formula=formula).fit(FRAME, sample_weight=weight)
    model.partial_fit(FRAME[north])
    rows, weight = pd.concat([FRAME, FRAME[north]]), np.r_[weight, np.ones(north.sum())]
    y = np.log(rows["odd name"]) if formula.startswith("log") else rows["y"]
    found = model.tally_.statistics
    expected = Factor.of(model.design_matrix(rows).to_numpy(), y.to_numpy(), weights=weight)
    assert summed
    np.testing.assert_allclose(found.mean, expected.mean, atol=1e-12)
    np.testing.assert_allclose(found.root.T @ found.root, expected.root.T @ expected.root, atol=1e-9)


@pytest.fixture(params=[0, 10**9], ids=["by level", "written out"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(sums, "_FEW_CELLS", request.param)


@pytest.mark.parametrize("term", ["log(v)", "C(np.sqrt(v))"])
def test_the_first_row_that_a_term_cannot_take_is_named(term, either_way):
    frame = pd.DataFrame({"g": [*"abc"] * 10, "v": [1.0] * 7 + [-1.0] * 23, "y": np.arange(30.0)})
    with pytest.raises(bz.InputError, match="row 7, is nan"):
        bz.LinearRegression(formula=f"y ~ g + {term}").fit(frame)


def test_a_column_may_be_named_like_a_level(either_way):
    frame = FRAME.assign(**{"site[T.west]": FRAME["a"]})
    found = bz.LinearRegression(formula="y ~ site + `site[T.west]`").fit(frame)
    np.testing.assert_allclose(found.coef_, bz.LinearRegression(formula="y ~ site + a").fit(frame).coef_)


@pytest.mark.parametrize("terms", ["rooms", "C(rooms, Treatment('2')) + a", "rooms * a"])
def test_numbers_stand_for_the_levels_that_the_fit_had_as_text(terms, either_way):
    frame = FRAME.assign(rooms=np.resize(["1", "2", "3+"], len(FRAME)))
    text = frame[frame["rooms"] != "3+"]
    numbers = text.astype({"rooms": int})
    found, expected = (
        bz.LinearRegression(formula=f"y ~ {terms}").fit(frame).partial_fit(rows) for rows in (numbers, text)
    )
    np.testing.assert_allclose(found.coef_, expected.coef_)
    np.testing.assert_allclose(expected.predict(numbers), expected.predict(text))


def test_contrasts_that_are_no_matrix_are_refused():
    with pytest.raises(bz.InputError, match="Cannot use the formula"):
        bz.LinearRegression(formula="y ~ C(site, [1, 2, 4])").fit(FRAME)


def test_a_chunk_of_gaps_holds_labels_only_if_it_is_declared_as_text():
    text = ["str", "string", *map(pd.ArrowDtype, [pa.string(), pa.dictionary(pa.int32(), pa.string())])]
    others = [object, *map(pd.ArrowDtype, [pa.decimal128(9, 2), pa.null()])]
    assert {kind_of(pd.Series([None], dtype=dtype)) for dtype in text} == {"categorical"}
    assert {kind_of(pd.Series([None], dtype=dtype)) for dtype in others} == {"number"}


def test_the_response_may_come_from_the_frame_or_from_y():
    model = bz.LinearRegression(formula="exp(y / 10) ~ a + C(flag)")
    expected = bz.LinearRegression(formula="a + C(flag)").fit(X, np.exp(Y / 10)).summary()
    assert "coef[C(flag)[T.1]]" in expected.index
    for arguments in ((FRAME.assign(b=np.nan),), (X, Y.to_numpy()), (FRAME, Y)):
        pd.testing.assert_frame_equal(model.fit(*arguments).summary(), expected)
    plain = bz.LinearRegression(formula="a + C(flag)")
    np.testing.assert_allclose(cross_val_score(model, FRAME), cross_val_score(plain, X, np.exp(Y / 10)))
    logistic = bz.LogisticRegression(formula="I(y > 6) ~ a + b", method="analytic").fit(FRAME)
    assert logistic.score(FRAME) == np.mean(logistic.predict(FRAME) == (Y > 6))
    np.testing.assert_allclose(model.fit(FRAME).leave_one_out(FRAME), model.leave_one_out())
    assert [variable.name for variable in model.to_pymc(FRAME).observed_RVs] == ["y"]
    with pytest.raises(bz.InputError, match="y differs from column 'y'"):
        model.fit(FRAME, Y + 1)


@pytest.mark.parametrize("formula", ["a * b * site", "I(a ** 2) + a + b + I(a ** 3)"])
def test_origins_do_not_matter_under_interactions_and_powers(formula):
    moved = X.assign(a=100 + 3 * X.a, b=X.b - 20)
    lines = [bz.LinearRegression(formula=formula).fit(f, Y).predict(f, return_std=True) for f in (X, moved)]
    np.testing.assert_allclose(*lines, rtol=1e-6)
    modes = []
    for frame in (X, moved):
        model = bz.LogisticRegression(formula=formula, method="analytic", random_state=0).fit(frame, KIND)
        intercept, *coef = model.point_estimates()["map"]
        modes.append(intercept + model.design_matrix(frame) @ coef)
    np.testing.assert_allclose(*modes, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ aa", "'aa', which is not a column of X. Did you mean 'a'"),
        ("y ~ log(b)", "column 'log.b.', row 0, is nan"),
        ("y ~ a +* b", "Cannot use the formula"),
        ("y ~ C(site, Treatment('east'))", "Cannot use the formula"),
        ("y + b ~ a", "one response"),
        ("y ~ a | b", "must have the form"),
        ("y ~ 0", "no terms"),
        ("y ~ print(a)", "cannot use 'print'"),
        ("y ~ np.load(a)", "cannot use 'np.load'"),
        ("y ~ I(a.mean())", "cannot use 'a.mean'"),
        ("y ~ I([v for v in a])", "cannot use"),
        ('y ~ center(site == "it\'s")', "cannot use"),
    ],
)
def test_bad_formulas_are_refused(formula, message):
    with pytest.raises(bz.InputError, match=message):
        bz.LinearRegression(formula=formula).fit(FRAME)


@given(st.lists(st.sampled_from([*"ab~+-*:/()[].,`'{}^|012 ", "y", "site", "log(", "C(", "np."]), max_size=9))
def test_any_text_is_a_formula_or_an_input_error(pieces):
    try:
        model = bz.LinearRegression(formula="y ~ " + "".join(pieces)).fit(FRAME)
    except bz.InputError:
        return
    assert np.isfinite(model.predict(FRAME)).all()


def test_an_unseen_level_is_the_mixture_of_the_known_ones():
    model, row = bz.LinearRegression(1.0).fit(X, Y), X[:1]
    shares = X.site.value_counts(normalize=True)
    means = np.array([model.predict(row.assign(site=level))[0] for level in shares.index])
    with pytest.warns(bz.DataWarning, match="'east' in column 'site'"):
        mean, sd = model.predict(row.assign(site="east"), return_std=True)
    assert mean == pytest.approx([shares @ means])
    assert sd**2 > 1 + shares @ (means - mean) ** 2
    with pytest.raises(bz.InputError, match="'east', but the fit had no such label"):
        bz.LinearRegression(formula="a + site").fit(X, Y).predict(row.assign(site="east"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("formula", [None, "a + site + b + flag"])
@pytest.mark.parametrize("cls", [bz.LinearRegression, bz.LogisticRegression])
def test_a_categorical_sets_the_baseline_and_its_empty_levels_go(cls, formula):
    frame = X.assign(site=pd.Categorical(X.site, ["east", "west", "north", "moon", "south"]))
    model = cls(formula=formula, prior="flat", method="analytic", random_state=0).fit(frame, Y > 6)
    assert model.coords_["column"] == ("a", "site[T.north]", "site[T.south]", "b", "flag")
    same = cls(prior="flat", method="analytic", random_state=0).fit(model.design_matrix(frame), Y > 6)
    np.testing.assert_allclose(model.point_estimates()["mle"], same.point_estimates()["mle"])


def test_designs_past_the_limit_are_refused():
    ids = pd.DataFrame({"id": [f"n{k}" for k in range(6000)]})
    for model in (bz.LinearRegression(), bz.LogisticRegression(), bz.LinearRegression(formula="id")):
        with pytest.raises(bz.InputError, match=r"limit is 5,000.*an ID"):
            model.fit(ids, np.arange(6000) % 2)
    with pytest.raises(bz.InputError, match="limit is 5,000"):
        bz.LogisticRegression().fit(sparse.eye_array(100_000), np.arange(100_000) % 2)


def test_a_spline_extends_beyond_the_range_of_the_fit():
    x = np.linspace(0, 1, 30)
    frame, new = pd.DataFrame({"x": x, "y": x**3 + np.cos(40 * x) / 100}), pd.DataFrame({"x": [-0.2, 1.3]})
    spline, cubic = (
        bz.LinearRegression(formula=f"y ~ {term}", prior="flat").fit(frame)
        for term in ("bs(x, df=3)", "poly(x, 3)")
    )
    np.testing.assert_allclose(spline.predict(new), cubic.predict(new))
    assert np.isfinite(cross_val_score(bz.LinearRegression(formula="y ~ bs(x, df=5)"), frame, frame.y)).all()


@pytest.mark.parametrize(
    ("formula", "baseline"),
    [(None, "'north' for site"), ("a * C(site, Treatment('west'))", "'west' for C(site, Treatment('west'))")],
)
def test_a_note_names_the_baseline(formula, baseline):
    X, y, _ = mixed()
    assert bz.LinearRegression(formula=formula).fit(X, y)._describe().notes[-1].endswith(f": {baseline}.")


@pytest.mark.parametrize("name", ["Area (m2)", "floor area", "floor-area"])
def test_a_name_with_spaces_or_signs_points_to_backticks(name):
    X, y, _ = mixed()
    X = X.rename(columns={"a": name})
    with pytest.raises(bz.InputError, match="backticks"):
        bz.LinearRegression(formula=name).fit(X, y)
    assert bz.LinearRegression(formula=f"`{name}`").fit(X, y).coef_.shape == (1,)
