"""Networks against pyAgrum and PyMC's stock steps: `python -m benchmarks.network [parts]`.

It reads the bnlearn networks from ../shared/data/networks, or from the folder that NETWORKS names. Evidence is
every leaf of a fresh forward sample. pyAgrum gets its best engine and thread count, and reuses its engine.
"""

import gzip
import os
import tempfile
import warnings
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
import pyagrum as gum

import bayeszoo as bz
from bayeszoo.core.threads import cores
from benchmarks.harness import Run, best_time, fresh, main, row, timed

FOLDER = Path(
    os.environ.get("NETWORKS", Path(__file__).resolve().parents[2] / "shared" / "data" / "networks")
)
ENGINES = ("LazyPropagation", "ShaferShenoyInference")
THREADS = sorted({1, cores()})
# pyAgrum reads BIF in single precision.
SAME = 1e-5

_unpacked = tempfile.TemporaryDirectory()
_ratios: dict[str, float] = {}


@cache
def path(name: str) -> str:
    """pyAgrum reads no gzip, so both sides get the plain file."""
    target = Path(_unpacked.name) / f"{name}.bif"
    target.write_bytes(gzip.decompress((FOLDER / f"{name}.bif.gz").read_bytes()))
    return str(target)


def leaves(name: str, size: int) -> pd.DataFrame:
    network = bz.read_network(path(name))
    graph = network.to_networkx()
    return network.sample(size, random_state=1)[[node for node in graph if not graph.out_degree(node)]]


def _engine(peer: Any, kind: str, threads: int) -> Any:
    gum.setNumberOfThreads(threads)
    engine = getattr(gum, kind)(peer)
    engine.setNumberOfThreads(threads)
    return engine


def _posteriors(engine: Any, nodes: list[Any], evidence: dict[str, str]) -> list[Any]:
    engine.updateEvidence(evidence)
    engine.makeInference()
    return [engine.posterior(node) for node in nodes]


def _each(ask: Callable[[dict[str, str]], Any], cases: list[dict[str, str]]) -> float:
    """Seconds a case, after one to warm up."""
    ask(cases[0])
    return best_time(lambda: [ask(case) for case in cases[1:]], 2) / (len(cases) - 1)


def _one_query(name: str, count: int, target: float) -> float:
    cases, network, peer = (
        leaves(name, count).to_dict("records"),
        bz.read_network(path(name)),
        gum.loadBN(path(name)),
    )
    nodes, theirs = [peer.idFromName(node) for node in network.states_], []
    for kind, threads in product(ENGINES, THREADS):
        theirs.append(_each(ask := partial(_posteriors, _engine(peer, kind, threads), nodes), cases))
        for table, answer in zip(ask(cases[0]), network.marginals(cases[0]).values(), strict=True):
            np.testing.assert_allclose(table.tolist(), list(answer.values()), atol=SAME)
    ours = _each(network.marginals, cases)
    row(f"All marginals, {name}", 1e3 * ours, 1e3 * min(theirs), "ms", target)
    return min(theirs) / ours


def marginals() -> None:
    for name, count in {"alarm": 200, "hepar2": 100, "andes": 12, "pigs": 6}.items():
        _ratios[name] = _one_query(name, count, 5)


def others() -> None:
    for name, count in {"asia": 200, "sachs": 100, "insurance": 40, "hailfinder": 40, "win95pts": 40}.items():
        _one_query(name, count, 2)


def munin1() -> None:
    """One query in a fresh process, for the peak memory. Only pyAgrum's faster engine is also tried on one thread."""
    (case,), file = leaves("munin1", 1).to_dict("records"), path("munin1")
    ending = f"\nimport time\nt = time.perf_counter()\nask({case})\nprint(time.perf_counter() - t)"

    def peer(kind: str, threads: int) -> Run:
        return fresh(
            f"import pyagrum as gum\ngum.setNumberOfThreads({threads})\nbn = gum.loadBN({file!r})\n"
            f"ie = gum.{kind}(bn)\ndef ask(e): ie.updateEvidence(e); ie.makeInference(); "
            f"return [ie.posterior(n) for n in bn.nodes()]{ending}"
        )

    ours = fresh(f"import bayeszoo as bz\nask = bz.read_network({file!r}).marginals{ending}")
    by_engine = {kind: peer(kind, cores()) for kind in ENGINES}
    theirs = [*by_engine.values(), peer(min(ENGINES, key=lambda kind: by_engine[kind].result), 1)]
    best = min(run.result for run in theirs)
    row("All marginals, munin1", ours.result, best, "s", 5)
    row("Peak memory, munin1", ours.megabytes, min(run.megabytes for run in theirs), "MB", 1)
    if _ratios:
        mean = geometric_mean([*_ratios.values(), best / ours.result])
        print(f"| Geometric mean of those five | | | {mean:.3g}x | 10x{', **missed**' * (mean < 10)} |")


def rows() -> None:
    """pyAgrum's loop is timed on 300 of the rows, and scaled."""
    for name, target in (("alarm", "HYPOVOLEMIA"), ("hepar2", "Cirrhosis")):
        frame, network, peer = leaves(name, 10_000), bz.read_network(path(name)), gum.loadBN(path(name))
        cases, theirs = frame.head(301).to_dict("records"), []
        answer = network.predict_proba(frame, target)
        for kind, threads in product((*ENGINES, "VariableElimination"), THREADS):
            engine = _engine(peer, kind, threads)
            engine.addTarget(target)
            theirs.append(len(frame) * _each(ask := partial(_posteriors, engine, [target]), cases))
            np.testing.assert_allclose(ask(cases[0])[0].tolist(), answer.iloc[0], atol=SAME)
        ours = best_time(partial(network.predict_proba, frame, target))
        row(f"One target for 10,000 rows, {name}", 1e3 * ours, 1e3 * min(theirs), "ms", 30)


def first_query() -> None:
    """With the libraries loaded, and nothing kept from one repeat to the next."""
    for name in ("asia", "alarm", "hepar2", "andes", "pigs"):
        (case,) = leaves(name, 1).to_dict("records")

        def peer(kind: str, threads: int, name: str = name, case: dict[str, str] = case) -> None:
            network = gum.loadBN(path(name))
            _posteriors(_engine(network, kind, threads), list(network.nodes()), case)

        theirs = min(best_time(partial(peer, *setting), 5) for setting in product(ENGINES, THREADS))
        ours = best_time(lambda name=name, case=case: bz.read_network(path(name)).marginals(case), 10)
        row(f"Read and first query, {name}", 1e3 * ours, 1e3 * theirs, "ms", 1)


def process() -> None:
    """A new process, in which Numba must start and load the cached kernels, and then the same with its imports."""
    file, evidence = path("alarm"), {"CVP": "LOW"}
    script = "{}\nimport time\nt = time.perf_counter()\n{}\nprint(time.perf_counter() - t)".format
    code = script("from bayeszoo import read_network", f"read_network({file!r}).query('BP', {evidence})")
    peer = script(
        "import pyagrum as gum", f"gum.getPosterior(gum.loadBN({file!r}), target='BP', evs={evidence})"
    )
    ours, theirs = (min((fresh(one) for _ in range(3)), key=lambda run: run.seconds) for one in (code, peer))
    row("Read and first query in a new process, alarm", 1e3 * ours.result, 1e3 * theirs.result, "ms", 1)
    row("That whole process, imports included", ours.seconds, theirs.seconds, "s")
    row("That process with empty caches", fresh(code, cold=True).seconds, theirs.seconds, "s")


def _least_ess(states: np.ndarray, exact: list[list[float]]) -> float:
    """ArviZ's, for the worst state of probability 1% to 99%. A state that never changes has 1 for each chain."""
    import arviz as az

    series = [
        states[..., v] == k for v, row in enumerate(exact) for k, p in enumerate(row) if 0.01 < p < 0.99
    ]
    return min(
        float(az.ess(one.astype(float), method="mean")) if 0 < one.mean() < 1 else len(one) for one in series
    )


def _effective_draws(name: str) -> None:
    import pymc as pm

    network, (case,) = (
        bz.read_network(path(name)).set_params(random_state=0),
        leaves(name, 1).to_dict("records"),
    )
    model, exact = network.to_pymc(evidence=case), network.marginals(case)
    free = [variable.name for variable in model.free_RVs]
    truth, blocked = [list(exact[node].values()) for node in free], network.gibbs_step(model, case)
    options = {"chains": 2, "cores": 1, "quiet": True, "compute_convergence_checks": False, "random_seed": 0}
    starts = blocked.starts(2, np.random.default_rng(0))

    def rate(step: Any, draws: int) -> float:
        drawn = pm.sample(draws, tune=50, step=step, model=model, initvals=starts, **options)["posterior"]
        return (
            _least_ess(np.stack([drawn[node] for node in free], axis=-1), truth)
            / drawn.attrs["sampling_time"]
        )

    stock = max(
        rate(step, 1500) for step in (None, pm.CategoricalGibbsMetropolis(model.free_RVs, model=model))
    )
    row(f"Effective draws, {name}", rate(blocked, 1500), stock, "/s", 100, higher=True)
    network.set_params(method="gibbs").given(case)
    seconds, fitted = timed(partial(network.given, case))
    whole = _least_ess(
        np.stack([fitted.idata_["posterior"][node].argmax(f"{node}_states") for node in free], -1), truth
    )
    row(f"The same for our whole default call, {name}", whole / seconds, stock, "/s", 100, higher=True)


def sampler() -> None:
    """Both run `to_pymc`'s model on one core, by PyMC's own clock, which leaves out their compilation.

    The peer is the better of PyMC's own choice of steps and one CategoricalGibbsMetropolis over all nodes.
    """
    warnings.simplefilter("ignore")
    for name in ("alarm", "hepar2"):
        _effective_draws(name)


def learning() -> None:
    """pyAgrum's EM runs for as many iterations as ours needed."""
    network = bz.read_network(path("alarm"))
    frame, peer = network.sample(100_000, random_state=2), gum.loadBN(path("alarm"))
    model = bz.BayesianNetwork(network.edges, states=network.states_, method="analytic")

    def learn(data: pd.DataFrame, iterations: int = 0) -> None:
        learner = gum.BNLearner(data, peer)
        learner.useSmoothingPrior(1.0)
        if iterations:
            learner.useEM(1e-12)
            learner.EMsetMaxIter(iterations)
        learner.learnParameters(peer.dag())

    gum.setNumberOfThreads(cores())
    row(
        "Tables from 100,000 rows, alarm",
        best_time(partial(model.fit, frame)),
        best_time(partial(learn, frame)),
        "s",
        2,
    )
    gappy = frame.head(2000).mask(np.random.default_rng(0).random((2000, frame.shape[1])) < 0.1)
    ours = best_time(partial(model.fit, gappy))
    row(
        "EM on 2,000 rows with 10% gaps, alarm",
        ours,
        timed(partial(learn, gappy.fillna("?"), model.n_iter_))[0],
        "s",
        2,
    )


if __name__ == "__main__":
    main(marginals, munin1, others, rows, first_query, process, sampler, learning)
