import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import bayeszoo as bz
from bayeszoo.io.codec import Decoder, Encoder

LABELS = [7, True, "größe", "a/b", 2.5]


@pytest.fixture
def saved(tmp_path):
    model = bz.DirichletMultinomial(np.array([1.0, 2, 3, 4, 5]), method="nuts", random_state=0)
    model.fit(LABELS * 2, groups=[False] * 5 + [True] * 5).save(tmp_path / "model.nc")
    return model, tmp_path / "model.nc"


def test_labels_options_and_predictions_survive_in_a_new_process(saved):
    model, path = saved
    show = "print(ascii((m.coords_, m.concentration, m.predict_proba(True).tolist())))"
    code = f"import sys, bayeszoo as bz; m = bz.load({str(path)!r}); {show}; assert 'pymc' not in sys.modules"
    expected = ascii((model.coords_, model.concentration, model.predict_proba(True).tolist()))
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == expected
    assert [type(label) for label in model.coords_["category"]] == [bool, float, int, str, str]


def test_arviz_opens_the_draws(saved):
    model, path = saved
    np.testing.assert_array_equal(az.from_netcdf(path)["posterior"]["p"], model.idata_["posterior"]["p"])


def test_partial_fit_goes_on_after_loading(tmp_path):
    bz.GammaPoisson().fit([1, 2], groups=["a", "b"]).save(tmp_path / "model.nc")
    resumed = bz.load(tmp_path / "model.nc").partial_fit([5], groups=["c"])
    pd.testing.assert_frame_equal(
        resumed.summary(), bz.GammaPoisson().fit([1, 2, 5], groups=list("abc")).summary()
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
def test_a_full_disk_or_a_crash_leaves_the_old_file_whole(saved):
    _, path = saved
    before = path.read_bytes()
    code = """
import os, resource, signal, bayeszoo as bz
model = bz.GammaPoisson().fit([1])
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
try:
    model.save("model.nc")
except OSError as error:
    print(error.filename, *os.listdir(), flush=True)
signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
model.save("model.nc")
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=path.parent, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("model.nc model.nc\n", -9)
    assert path.read_bytes() == before


def test_a_fit_of_many_variables_comes_back(saved, monkeypatch):
    model, path = saved
    monkeypatch.setattr("bayeszoo.io.saved.MAX_NAMED_VARIABLES", 0)
    model.save(path)
    xr.testing.assert_identical(bz.load(path).idata_, model.idata_)


def test_truncated_damaged_foreign_and_newer_files_are_refused(saved):
    model, path = saved
    whole = path.read_bytes()
    middle = whole.index(model.trace_.draws["p"].ravel()[:1].tobytes())
    foreign = bytes(xr.Dataset({"x": ("n", [1.0])}).to_netcdf(engine="h5netcdf"))
    for content in (
        b"",
        whole[: len(whole) // 2],
        whole[:middle] + bytes(8) + whole[middle + 8 :],
        b"a,b\n1,2\n",
        foreign,
    ):
        path.write_bytes(content)
        with pytest.raises(bz.InputError, match="not a saved bayeszoo model"):
            bz.load(path)
    path.write_bytes(whole)
    tree = xr.load_datatree(path, engine="h5netcdf")
    tree.attrs["bayeszoo_format"] += 1
    path.write_bytes(tree.to_netcdf(engine="h5netcdf"))
    with pytest.raises(bz.InputError, match="newer bayeszoo"):
        bz.load(path)


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(
    st.recursive(
        scalars, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(scalars, inner)
    )
)
def test_the_codec_keeps_values_and_types(value):
    assert repr(Decoder({}, {}).decode(Encoder({}).encode(value))) == repr(value)


def test_the_codec_keeps_arrays_and_tables():
    frame = pd.DataFrame(
        {"a": [1, 2], 3: ["x", "y"]}, pd.MultiIndex.from_tuples([(1, "u"), (2, "v")], names=["m", "n"])
    )
    encoder = Encoder({})
    encoded = encoder.encode(
        [frame, frame["a"], np.array([[True], [False]]), np.array(["é"]), np.float32([1, 2])]
    )
    table, series, *arrays = Decoder({}, encoder.pools()).decode(encoded)
    pd.testing.assert_frame_equal(table, frame)
    pd.testing.assert_series_equal(series, frame["a"])
    assert [(a.dtype.str, a.tolist()) for a in arrays] == [
        ("|b1", [[True], [False]]),
        ("<U1", ["é"]),
        ("<f4", [1, 2]),
    ]
