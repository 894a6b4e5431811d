"""Run both twins on the same data and prior, and judge the sampler against the reference."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from bayeszoo.checking.differences import Differences, differences
from bayeszoo.checking.report import Report
from bayeszoo.checking.verdict import AGREE, LOOKS, decide
from bayeszoo.core import progress
from bayeszoo.core.errors import ConvergenceWarning
from bayeszoo.core.threads import serial_blas
from bayeszoo.core.trace import MAX_TRACE_SIZE
from bayeszoo.estimators.base import Estimator
from bayeszoo.registry import concept_of


def check(
    model: Estimator, *args: Any, idata: Any = None, names: Mapping[str, str] | None = None, **kwargs: Any
) -> Report:
    """Fit both twins of `model` to the data, given as for `fit`, and return a report with a verdict.

    The model itself is left alone. Unless its `draws` is set, the check draws until it can decide.
    With `idata`, those draws are judged instead; `names` maps the model's variable names to theirs.
    """
    own = concept_of(model).hook("checking", "check")
    return (own or check_twins)(model, *args, idata=idata, names=names, **kwargs)


def assert_agrees(model: Estimator, *args: Any, **kwargs: Any) -> Report:
    """`check` for a test suite: any verdict but "agree" raises an AssertionError that shows the offending rows."""
    __tracebackhide__ = True
    report = check(model, *args, **kwargs)
    if report.verdict != AGREE:
        offending = report.table[report.table["verdict"] != AGREE]
        rows = (offending if len(offending) else report.table).head(20)
        raise AssertionError(f"{report.verdict}: {report.reason}\n{rows.to_string()}")
    return report


def compare_twins(sampled: Any, reference: Any, rng: np.random.Generator) -> Differences:
    return differences(sampled._layout, sampled._series(), reference._reference(), rng)


def sampler_of(model: Estimator) -> str:
    """The sampler that the model asks for, or else its concept's first."""
    method = model._chosen_method()
    return concept_of(model).samplers[0] if method == "analytic" else method


def check_twins(
    model: Estimator,
    *args: Any,
    idata: Any = None,
    names: Mapping[str, str] | None = None,
    compare: Callable[[Any, Any, np.random.Generator], Differences] = compare_twins,
    **kwargs: Any,
) -> Report:
    """The usual check. A concept whose twins need more, such as alignment, passes its own `compare`."""
    sampler = sampler_of(model)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The verdict says it.
        reference = clone(model).set_params(method="analytic").fit(*args, **kwargs)
    return judge(reference, sampler, idata, names, compare)


def judge(
    reference: Estimator,
    sampler: str,
    idata: Any = None,
    names: Mapping[str, str] | None = None,
    compare: Callable[[Any, Any, np.random.Generator], Differences] = compare_twins,
) -> Report:
    """Sample the twin of a fitted reference, for longer while that may settle the verdict, and report."""
    trace = None
    if idata is not None:
        from bayeszoo.checking.supplied import supplied_trace

        trace = supplied_trace(idata, reference._layout, names)
    rng = np.random.default_rng(reference.seed_)
    chains = reference._sampling().chains
    quantities, first = len(reference._layout.quantities), reference._first_check_draws
    if sampler == "nuts" and quantities > 20:
        first = first * 7 // 6  # The slowest of many would often fall just short, and cost a second run.
    steps = MAX_TRACE_SIZE // (chains * max(quantities, 1))
    most = min(max(steps - (reference.tune or 1000), 100), reference._most_check_draws)
    draws = reference.draws or min(first * 4 // max(chains, 4), most)
    looks = LOOKS if trace is None and reference.draws is None else 1
    for look in range(1, looks + 1):
        sampled = reference._twin(trace, method=sampler, draws=draws, random_state=int(rng.integers(2**31)))
        with progress.task("Comparing the twins"), serial_blas():
            found = compare(sampled, reference, rng)
        assert sampled.trace_ is not None
        # Chains in different modes stay there, so a longer run would only cost time.
        last = look == looks or draws >= most or bool(sampled.trace_.doubts)
        decision = decide(found, sampled.doubts_, last)
        if last or decision.growth <= 1:
            break
        draws = min(int(draws * decision.growth), most)
    return Report.of(decision, found, sampled, reference, supplied=trace is not None)
