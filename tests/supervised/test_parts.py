"""Rows that come in parts give the fit of the whole: from a file, from Dask, and after saving."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier

import bayeszoo as bz
from tests.supervised.support import mixed

MODELS = [bz.LinearRegression, bz.GaussianDiscriminant, bz.NaiveBayes]
COLUMNS = ["a", "site", "b", "flag", "shift"]


@pytest.fixture(params=MODELS)
def model(request):
    return request.param(missing="drop")


@pytest.fixture
def parts(model):
    """The first part has no weight, the second is empty, and a level and a class first turn up in the last."""
    X, y, kind = mixed(400, 3)
    rng = np.random.default_rng(1)
    frame = X.assign(shift=rng.choice(list("wxyz"), 400), y=kind if is_classifier(model) else y)
    frame = frame.assign(w=rng.integers(1, 4, 400) * (frame.index >= 20), b=X.b.mask(X.index == 30))
    late = (frame.site == "north") | (kind == "p")
    return [frame[:20], frame[:0], frame[20:][~late[20:]], frame[20:][late[20:]]]


def arguments(source):
    return {"X": source[COLUMNS], "y": source["y"], "sample_weight": source["w"]}


def assert_same(fit, model, parts):
    frame = pd.concat(parts)
    whole = clone(model).fit(**arguments(frame))
    pd.testing.assert_frame_equal(fit.summary(), whole.summary(), rtol=1e-8)
    assert (fit.n_rows_, fit.n_dropped_) == (whole.n_rows_, whole.n_dropped_)
    assert fit.log_evidence_ == pytest.approx(whole.log_evidence_)
    assert fit.score(**arguments(frame)) == pytest.approx(whole.score(**arguments(frame)))


pytestmark = pytest.mark.filterwarnings("ignore:Left out 1 of")


def test_a_scanned_folder_of_parquet_files(model, parts, tmp_path):
    for k, part in enumerate(parts):
        part.to_parquet(tmp_path / f"part-{k}.parquet", index=False)
    assert_same(clone(model).fit(**arguments(bz.scan_table(tmp_path))), model, parts)


def test_dask_partitions(model, parts):
    frame = dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[1])
    with dask.config.set(scheduler="synchronous"):
        assert_same(clone(model).fit(**arguments(frame)), model, parts)


def test_a_loaded_model_goes_on_and_a_failed_update_changes_nothing(model, parts, tmp_path):
    clone(model).fit(**arguments(parts[2])).save(tmp_path / "model.nc")
    fit = bz.load(tmp_path / "model.nc")
    with pytest.raises(bz.InputError, match="column 'a'"):
        fit.partial_fit(**arguments(parts[3].assign(a=np.inf)))
    for part in (parts[0], parts[3]):
        fit.partial_fit(**arguments(part))
    assert_same(fit, model, parts)


@pytest.mark.parametrize("cls", MODELS[1:])
def test_classes_may_be_named_ahead_of_a_scanned_file(cls, tmp_path):
    X, _, kind = mixed()
    X.assign(y=kind).to_csv(tmp_path / "rows.csv", index=False)
    table = bz.scan_table(tmp_path / "rows.csv")
    assert list(cls().partial_fit(table[list(X)], table["y"], classes=["z"]).classes_) == ["p", "q", "z"]
