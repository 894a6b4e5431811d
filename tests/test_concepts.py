"""What every concept in the registry must pass, on its own example data."""

import subprocess
import sys
from functools import cache
from importlib import import_module

import grimp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayeszoo as bz
from bayeszoo.registry import CONCEPTS

every_concept = pytest.mark.parametrize("name", CONCEPTS)
SEED = 0


@cache
def example(name):
    cls = CONCEPTS[name].load()
    found = cls._example()
    return cls(**found.options, random_state=SEED), found.arguments


@cache
def checked(name):
    model, arguments = example(name)
    return bz.check(model, **arguments)


@cache
def imports():
    return grimp.build_graph("bayeszoo", cache_dir=None)


@every_concept
def test_has_both_twins_and_the_sampler_never_reaches_its_reference(name):
    sampler, reference = (f"bayeszoo.{layer}.{CONCEPTS[name].module}" for layer in ("models", "analytic"))
    assert import_module(sampler).__doc__
    assert import_module(reference).__doc__
    assert not imports().chain_exists(sampler, reference, as_packages=True)


@every_concept
def test_the_twins_agree_on_the_example(name):
    report = checked(name)
    assert report.verdict == "agree", report


@every_concept
def test_the_report_is_one_page_with_the_verdict_and_plots(name):
    report = checked(name)
    page = report.to_html()
    assert f"<strong>{report.verdict}</strong>" in page
    assert page.count('src="data:image') == page.count("src=") == len(report.plots) > 0
    assert "<script" not in page
    assert "<link" not in page


@every_concept
@pytest.mark.parametrize("twin", ["reference", "sampled"])
def test_a_saved_model_comes_back_whole(name, twin, tmp_path):
    model = getattr(checked(name), twin)
    model.save(tmp_path / "model.nc")
    loaded = bz.load(tmp_path / "model.nc")
    assert type(loaded) is type(model)
    assert loaded.get_params().keys() == model.get_params().keys()
    assert loaded._describe() == model._describe()
    pd.testing.assert_frame_equal(loaded.summary(), model.summary(), check_exact=True)


# The topic model's check holds documents out, so tests/lda has its own test of this.
@pytest.mark.parametrize("name", [name for name in CONCEPTS if name != "lda"])
def test_one_seed_gives_one_result(name):
    model, arguments = example(name)
    sampled = checked(name).sampled
    again = clone(model).set_params(**sampled.get_params(deep=False)).fit(**arguments)
    pd.testing.assert_frame_equal(again.summary(), sampled.summary(), check_exact=True)


@pytest.mark.parametrize("name", [name for name, concept in CONCEPTS.items() if concept.module != "network"])
def test_results_share_their_rows_and_labels(name):
    for model in (checked(name).reference, checked(name).sampled):
        summary, estimates = model.summary(), model.point_estimates()
        assert list(summary.columns[:2]) == ["mean", "sd"]
        assert list(estimates.columns) == ["mle", "map", "mean"]
        assert estimates.index.equals(summary.index)
        np.testing.assert_allclose(estimates["mean"], summary["mean"], rtol=1e-6, atol=1e-12)
        assert {row.split("[")[0] for row in summary.index} <= set(model.idata_["posterior"].data_vars)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, concept in CONCEPTS.items()
        if concept.reference == "exact" and concept.module != "network"
    ],
)
def test_any_split_and_order_of_the_rows_gives_the_batch_fit(name):
    model, arguments = example(name)
    pieces = clone(model)
    order = np.random.default_rng(SEED).permutation(len(next(iter(arguments.values()))))
    for rows in np.array_split(order, 3):
        pieces.partial_fit(**{key: getattr(value, "iloc", value)[rows] for key, value in arguments.items()})
    whole = checked(name).reference
    pd.testing.assert_frame_equal(pieces.summary(), whole.summary(), rtol=1e-7)
    assert pieces.log_evidence_ == pytest.approx(whole.log_evidence_, rel=1e-9)


def test_references_never_import_pymc():
    code = """
import sys
from bayeszoo.registry import CONCEPTS
for concept in CONCEPTS.values():
    example = concept.load()._example()
    concept.load()(**example.options, method="analytic").fit(**example.arguments).summary()
assert not {"pymc", "pytensor", "nutpie"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
