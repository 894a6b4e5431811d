"""Time every operation of every model at a usual size, and at ten times that along each axis.

    python -m benchmarks.corners [MODEL]... [--axis AXIS]... [--patience SECONDS] [--once OPERATION...]

The inputs are what an export looks like: shuffled text labels of very uneven frequency, and skewed, correlated
columns in different units. Commands run in this process, so their figures leave out start-up and compilation.
"""

import argparse
import contextlib
import io
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import bayeszoo as bz
from bayeszoo.cli.main import run
from bayeszoo.registry import CONCEPTS, concept_of


@dataclass(frozen=True)
class Size:
    """`groups` also counts classes, clusters and topics; `categories` counts levels, states and 100 words."""

    rows: int = 2000
    columns: int = 3
    groups: int = 3
    categories: int = 3


@dataclass(frozen=True)
class Case:
    """A model, `fit`'s arguments, the file and options that say the same, and arguments for new rows."""

    model: Any
    arguments: dict[str, Any]
    file: pd.DataFrame | str
    options: list[str]
    new: dict[str, Any] = field(default_factory=dict)


def labels(rng: np.random.Generator, rows: int, count: int, stem: str) -> pd.Categorical:
    shares = 1 / np.arange(2, count + 2)
    return pd.Categorical.from_codes(
        rng.choice(count, rows, p=shares / shares.sum()), [f"{stem} {k}" for k in range(count)]
    )


def export(size: Size) -> tuple[pd.DataFrame, list[str]]:
    """A table with every kind of column, and the names of its measurements."""
    rng, names = np.random.default_rng(9), [f"x{j}" for j in range(size.columns)]
    group = labels(rng, size.rows, size.groups, "site")
    level = labels(rng, size.rows, size.categories, "kind")
    noise = rng.gamma(20, 20**-0.5, (size.rows, size.columns)) + rng.normal(size=(size.rows, 1)) / 2
    spots = rng.permuted(np.tile(6.0 * np.arange(size.groups), (size.columns, 1)), axis=1).T
    x = (noise + spots[group.codes]) * 10.0 ** (np.arange(size.columns) % 4)
    effect = noise[:, 0] - noise[:, 1] + level.codes % 3 / 2
    hours = rng.uniform(0.5, 8, size.rows).round(2)
    frame = pd.DataFrame(x.round(4), columns=names).assign(
        site=np.asarray(group),
        kind=np.asarray(level),
        hours=hours,
        calls=rng.poisson(hours * (1 + group.codes % 3)),
        paid=np.where(rng.random(size.rows) < 0.1 + 0.05 * (group.codes % 3), "yes", "no"),
        amount=(effect + rng.normal(size=size.rows)).round(3),
        # Classes that overlap, as those worth a model do.
        choice=np.sort(np.asarray(group))[np.argsort(np.argsort(effect + rng.normal(0, 2, size.rows)))],
    )
    return frame, names


def tabular(model: Any, frame: pd.DataFrame, options: tuple[str, ...] = (), **plan: Any) -> Case:
    """A case whose arguments are columns of a table."""
    first, *others = plan
    used = list(dict.fromkeys(np.hstack(list(plan.values())).tolist()))
    flags = [f"--column={name}" for name in np.atleast_1d(plan[first])]
    flags += [f"--{'target' if name == 'y' else name}={plan[name]}" for name in others]
    arguments = {name: frame[key] for name, key in plan.items()}
    new = [name for name in others if name != "y"] or [first]
    return Case(model, arguments, frame[used], [*flags, *options], {name: arguments[name] for name in new})


def topics(size: Size) -> Case:
    rng, words = np.random.default_rng(9), 100 * size.categories
    vocabulary = np.array(["w" + "".join(chr(97 + int(d)) for d in f"{k:04}") for k in range(words)])
    themes = rng.dirichlet(np.full(words, 0.05), size.groups)
    mixes = rng.dirichlet(np.full(size.groups, 0.2), size.rows // 10)
    texts = [" ".join(rng.choice(vocabulary, 10 + rng.poisson(20), p=mix @ themes)) for mix in mixes]
    model = bz.LatentDirichletAllocation(size.groups)
    return tabular(model, pd.DataFrame({"text": texts}), (f"--n-components={size.groups}",), X="text")


def network(size: Size) -> Case:
    """A chain in which each node often repeats the one before."""
    rng, nodes = np.random.default_rng(9), [f"q{j}" for j in range(size.columns + 1)]
    answers = rng.integers(size.categories, size=(len(nodes), size.rows))
    for before, after in pairwise(answers):
        np.copyto(after, before, where=rng.random(size.rows) < 0.5)
    frame = pd.DataFrame(np.char.add("answer ", answers.T.astype(str)), columns=nodes)
    edges = " -> ".join(nodes)
    case = tabular(bz.BayesianNetwork(edges), frame, (f"--edges={edges}",), X=nodes)
    return replace(case, new={"X": frame[nodes[1:]], "target": nodes[0]})


def ring(size: Size) -> Case:
    rng, n, k = np.random.default_rng(9), 3 * size.columns, size.categories
    factors = [((str(j), str((j + 1) % n)), rng.uniform(0.5, 2, (k, k))) for j in range(n)]
    words = ["MARKOV", n, *[k] * n, n, *(f"2 {a} {b}" for (a, b), _ in factors)]
    words += [f"{k * k} {' '.join(map(str, table.ravel()))}" for _, table in factors]
    return Case(bz.MarkovRandomField(factors), {"evidence": {"0": 1}}, "\n".join(map(str, words)), ["-g0=1"])


def case_of(name: str, size: Size) -> Case:
    if special := {"lda": topics, "bayesian-network": network, "markov-random-field": ring}.get(name):
        return special(size)
    (frame, x), model = export(size), CONCEPTS[name].load()()
    if name == "gaussian-mixture":
        return tabular(
            model.set_params(n_components=size.groups), frame, (f"--n-components={size.groups}",), X=x
        )
    plan = {
        "beta-bernoulli": {"y": "paid", "groups": "site"},
        "gamma-poisson": {"y": "calls", "exposure": "hours", "groups": "site"},
        "dirichlet-multinomial": {"y": "kind", "groups": "site"},
        "gaussian": {"X": x, "groups": "site"},
        "linear-regression": {"X": [*x, "kind"], "y": "amount"},
        "logistic-regression": {"X": [*x, "kind"], "y": "choice"},
        "gaussian-discriminant": {"X": x, "y": "site"},
        "naive-bayes": {"X": [*x, "kind"], "y": "site"},
    }[name]
    return tabular(model, frame, **plan)


AXES = {
    "beta-bernoulli": ("rows", "groups"),
    "gamma-poisson": ("rows", "groups"),
    "dirichlet-multinomial": ("rows", "groups", "categories"),
    "gaussian": ("rows", "columns", "groups"),
    "linear-regression": ("rows", "columns", "categories"),
    "logistic-regression": ("rows", "columns", "groups", "categories"),
    "gaussian-discriminant": ("rows", "columns", "groups"),
    "naive-bayes": ("rows", "columns", "groups", "categories"),
    "gaussian-mixture": ("rows", "columns", "groups"),
    "lda": ("rows", "groups", "categories"),
    "bayesian-network": ("rows", "columns", "categories"),
    "markov-random-field": ("columns", "categories"),
}
OPERATIONS = (
    *(
        "reference",
        "sampler",
        "other sampler",
        "predict",
        "score",
        "summary",
        "save",
        "load",
        "check",
        "plot",
        "report",
    ),
    *("CLI fit", "CLI predict", "CLI check"),
)


def command(*words: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        code = run(list(map(str, words)))
    if code == 130:
        raise KeyboardInterrupt
    if code == 2:
        raise bz.InputError(errors.getvalue())


def operations(case: Case, folder: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each operation in turn. One that comes twice is timed on both twins, and the slower counts."""
    concept, made = concept_of(case.model), {}
    model, saved = case.model.set_params(random_state=0), folder / "model.nc"
    field_only = concept.name == "markov-random-field"

    def fit(method: str) -> None:
        made[method] = clone(model).set_params(method=method).fit(**case.arguments)

    for label, method in (("reference", "analytic"), ("sampler", concept.samplers[0])):
        yield label, lambda method=method: fit(method)
        if (fitted := made.get(method)) is None:
            continue
        if field_only:
            yield "predict", lambda fitted=fitted: fitted.marginals(**case.arguments)
        else:
            predict = getattr(fitted, "predict", None) or fitted.transform
            yield "predict", lambda predict=predict: predict(**case.new)
            yield "score", lambda fitted=fitted: fitted.score(**case.arguments)
        yield "summary", fitted.summary
        yield "save", lambda fitted=fitted: fitted.save(saved)
        yield "load", lambda: bz.load(saved)
    for method in concept.samplers[1:]:
        yield "other sampler", lambda method=method: fit(method)
    yield "check", lambda: made.update(report=bz.check(model, **case.arguments))
    if "report" in made:
        yield "plot", lambda: made["report"].plot().savefig(io.BytesIO())
        yield "report", made["report"].to_html

    data = new = folder / ("field.uai" if field_only else "data.csv")
    data.write_text(case.file if field_only else case.file.to_csv(index=False))
    if "target" in case.new:
        case.new["X"].to_csv(new := folder / "new.csv", index=False)
    shared = (concept.name, data, *case.options, "--seed=0")
    yield "CLI fit", lambda: command("fit", *shared, "--method=analytic", "--save", saved)
    predicting = ("query", data, *case.options) if field_only else ("predict", saved, new)
    yield "CLI predict", lambda: command(*predicting)
    if "report" in made:
        yield "CLI check", lambda: command("check", *shared)


def measure(
    case: Case, patience: float, skip: tuple[str, ...] = (), clock: Callable[[], float] = time.perf_counter
) -> dict[str, float]:
    """Seconds for each operation; infinite if it was stopped, as by Ctrl-C, and NaN if the size was refused."""
    seconds: dict[str, float] = {}
    signal.signal(signal.SIGALRM, lambda number, frame: signal.raise_signal(signal.SIGINT))
    with tempfile.TemporaryDirectory() as folder:
        for label, work in operations(case, Path(folder)):
            if label in skip:
                continue
            start = clock()
            try:
                signal.setitimer(signal.ITIMER_REAL, patience)
                work()
                seconds[label] = max(clock() - start, seconds.get(label, 0))
            except bz.InputError:
                if label != "other sampler":
                    raise
                seconds[label] = np.nan
            except KeyboardInterrupt:
                if signal.getitimer(signal.ITIMER_REAL)[0]:
                    raise
                seconds[label] = np.inf
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds


def show(name: str, axis: str, seconds: dict[str, float], patience: float) -> None:
    words = {"inf": f"> {1000 * patience:,.0f}", "nan": "refused"}
    numbers = (f"{1000 * seconds[label]:,.0f}" if label in seconds else "" for label in OPERATIONS)
    cells = [words.get(number, number) for number in numbers]
    print(f"| {name} | {axis} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("models", nargs="*", choices=list(AXES))
    parser.add_argument("--axis", action="append", choices=["usual", *vars(Size())])
    parser.add_argument("--patience", type=float, default=60)
    parser.add_argument(
        "--once", nargs="+", default=(), choices=OPERATIONS, help="Time these at the usual size only."
    )
    chosen = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Even in a job that was started to ignore it.
    warnings.simplefilter("ignore")
    print(f"| Milliseconds | Size | {' | '.join(OPERATIONS)} |\n|---|---|{'--:|' * len(OPERATIONS)}")
    for name in chosen.models or AXES:
        brief = case_of(name, Size(rows=300))
        brief.model.set_params(draws=20, tune=20)
        measure(brief, 600, ("report", "CLI check"))  # Compiles and imports.
        for axis in ("usual", *AXES[name]):
            if not chosen.axis or axis in chosen.axis:
                size = Size() if axis == "usual" else Size(**{axis: 10 * getattr(Size, axis)})
                seconds = measure(
                    case_of(name, size), chosen.patience, () if axis == "usual" else chosen.once
                )
                show(*((name, axis) if axis == "usual" else ("", f"10x {axis}")), seconds, chosen.patience)


if __name__ == "__main__":
    main()
