import json

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli.main import run
from tests.supervised.support import mixed

X, Y, KIND = mixed()


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y).to_csv("numbers.csv", index_label="id")
    X.assign(kind=KIND).to_csv("classes.csv", index_label="id")
    X[:3].to_csv("new.csv", index=False)

    def cli(line, *more, code=0):
        assert run([*line.split(), *more]) == code, capsys.readouterr()
        return capsys.readouterr()

    return cli


@pytest.mark.parametrize("name", ["logistic-regression", "gaussian-discriminant", "naive-bayes"])
def test_a_classifier_is_fitted_saved_and_used(cli, name):
    cli(f"fit {name} classes.csv --target kind --method analytic --seed 0 --save model.nc")
    cli("predict model.nc new.csv --output out.csv")
    model, written = bz.load("model.nc"), pd.read_csv("out.csv")
    assert list(model.feature_names_in_) == list(X)
    np.testing.assert_allclose(written[["p_p", "p_q"]], model.predict_proba(X[:3]), rtol=1e-5)
    assert list(written["predicted"]) == list(model.predict(X[:3]))


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ("--target y", None),
        ("", "y ~ a * site"),
        ("--target y", "a + I(b ** 2)"),
        ("", "exp(y / 10) ~ ."),
        ("", "I(y - b) ~ a"),
        ("", "y ~ 1"),
    ],
)
def test_a_regression_takes_a_target_or_a_formula(cli, options, formula):
    out = cli(
        f"fit linear-regression numbers.csv {options} --json --save model.nc",
        *(["--formula", formula] if formula else []),
    ).out
    model = bz.LinearRegression(formula=formula).fit(*((X.assign(y=Y),) if "~" in str(formula) else (X, Y)))
    assert {row: v["mean"] for row, v in json.loads(out)["summary"].items()} == pytest.approx(
        model.summary()["mean"].to_dict()
    )
    cli("predict model.nc new.csv --output out.csv")
    left = str(formula).partition(" ~ ")[0]
    assert pd.read_csv("out.csv").columns[-4] == (
        f"expected {left}" if "(" in left and "~" in formula else "expected"
    )
    np.testing.assert_allclose(
        pd.read_csv("out.csv")[["lower", "upper"]].T, model.predict_interval(X[:3]), rtol=1e-5
    )


def test_a_target_at_odds_with_the_formula_is_refused(cli):
    assert (
        "formula predicts 'y'"
        in cli("fit linear-regression numbers.csv --target a --formula y~b", code=2).err
    )


@pytest.mark.parametrize(("name", "y"), [("linear-regression", Y), ("gaussian-discriminant", (Y > 6) * 1)])
def test_under_drop_rows_with_gaps_keep_their_place_in_the_predictions(cli, name, y):
    X.assign(a=X.a.mask(X.index == 1), y=y).to_csv("gaps.csv", index=False)
    cli(f"fit {name} gaps.csv --target y --missing drop --save model.nc")
    assert "1 of 60 rows have missing values" in cli("predict model.nc gaps.csv --output out.csv").err
    written = pd.read_csv("out.csv").iloc[:, 5:]
    assert written.loc[1].isna().all()
    np.testing.assert_allclose(written.drop(1).iloc[:, 0], bz.load("model.nc").predict(X.drop(1)), rtol=1e-5)
