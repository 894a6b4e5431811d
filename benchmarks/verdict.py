"""How often the check accuses a right sampler, and how often it catches a wrong one.

python -m benchmarks.verdict [false_alarms] [power] [samplers] [cost]
"""

import warnings
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import brentq
from scipy.signal import lfilter
from sklearn.base import clone

import bayeszoo as bz
from bayeszoo.checking.twins import compare_twins, judge
from bayeszoo.checking.verdict import decide
from bayeszoo.core.trace import Trace
from bayeszoo.estimators.layout import FlatMarginals
from bayeszoo.registry import CONCEPTS
from benchmarks.harness import best_time, main, row, timed

VERDICTS = ("agree", "inconclusive", "disagree")


def posteriors():
    """Fitted references, each with the number of replications that it gets."""
    rng = np.random.default_rng(0)
    mixed = rng.normal(size=(200, 10)) @ rng.normal(size=(10, 10))
    sparse = rng.poisson(rng.gamma(1, 3, 500))
    return {
        "1 proportion, 100 trials": (bz.BetaBernoulli().fit(30, trials=100), 500),
        "1 rate, no events (exponential)": (bz.GammaPoisson().fit([0, 0, 0]), 500),
        "1 proportion, mass at a boundary": (bz.BetaBernoulli(0.05, 0.05).fit([1, 1]), 500),
        "Gaussian, 1 row (t with 4 df; no sd for cov)": (bz.Gaussian().fit([1.0]), 500),
        "Gaussian, 3 columns, 5 rows": (bz.Gaussian().fit(mixed[:5, :3]), 150),
        "20 shares, 30 labels": (
            bz.DirichletMultinomial(np.full(20, 0.5)).fit(rng.integers(20, size=30)),
            150,
        ),
        "Gaussian, 10 columns (65 quantities)": (bz.Gaussian().fit(mixed), 60),
        "500 rates, mostly skewed": (bz.GammaPoisson().fit(sparse, groups=np.arange(500)), 20),
    }


def independent(model, rng, draws=1000):
    return {
        name: v.reshape(4, draws, *v.shape[1:]) for name, v in model._posterior_draws(4 * draws, rng).items()
    }


def sticky(model, rng, draws, stay):
    """A chain that repeats its last draw with some probability, as Metropolis does."""
    moves = np.maximum.accumulate(np.arange(draws) * (rng.random((4, draws)) > stay), axis=1)
    return {name: v[np.arange(4)[:, None], moves] for name, v in independent(model, rng, draws).items()}


def drifting(model, rng, draws, rho):
    """Each quantity follows an AR(1) process through its own quantiles. Only for independent quantities."""
    ((name, marginals),) = model._reference().marginals.items()
    noise = rng.normal(size=(4, draws, model._layout.size(name)))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return {name: marginals.ppf(special.ndtr(lfilter([1], [1, -rho], noise, axis=1)))}


def verdict(model, draws, rng):
    return judge(model._twin(random_state=int(rng.integers(2**31))), "nuts", draws).verdict


def show(rows, title):
    table = pd.DataFrame(rows).T.reindex(columns=VERDICTS).fillna(0).astype(int)
    table.loc["all"] = table.sum()
    print(f"\n| {title} | {' | '.join(VERDICTS)} |\n|---|--:|--:|--:|")
    for name, counts in table.iterrows():
        print(f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |", flush=True)


def false_alarms():
    rng, ample, scant = np.random.default_rng(1), {}, {}
    for name, (model, times) in posteriors().items():
        chains = [
            (ample, independent),
            (ample, partial(sticky, draws=3000, stay=0.5)),
            (scant, partial(sticky, draws=500, stay=0.9)),
        ]
        if isinstance(model, bz.GammaPoisson) and "group" not in model.coords_:
            chains += [
                (ample, partial(drifting, draws=3000, rho=0.5)),
                (scant, partial(drifting, draws=1000, rho=0.97)),
            ]
        for tally, make in chains:
            tally.setdefault(name, Counter()).update(
                verdict(model, make(model, rng), rng) for _ in range(times)
            )
    show(ample, "Right draws, effective size 4,000")
    show(scant, "Right draws, effective size 60 to 100")


FAULTS = {"mean": "mean 0.2 sd", "sd": "sd 15%", "correlation": "correlation 0.2", "tails": "tails cut"}


def _decorrelated(x, y):
    """x in another order, which keeps its marginal, such that its correlation with y has moved by 0.2."""
    before, values = np.corrcoef(x, y)[0, 1], np.sort(x)
    own, other = (special.ndtri((v.argsort().argsort() + 0.5) / len(v)) for v in (x, y))
    sign = -1 if before > 0.1 else 1

    def turned(angle):
        return values[(np.cos(angle) * own + sign * np.sin(angle) * other).argsort().argsort()]

    return turned(
        brentq(lambda a: sign * (np.corrcoef(turned(a), y)[0, 1] - before) - 0.2, 0, np.pi / 2, xtol=1e-3)
    )


def _spoiler(fault, model, rng):
    """A function that puts one fault into one random quantity of right draws, and keeps `length` of each chain.

    None where the fault has no meaning. A shift or a stretch is in sds, so it needs a quantity that has one.
    """
    layout = model._layout
    marginals = FlatMarginals(layout, model._reference().marginals)
    mean, sd = marginals.mean(), marginals.std()
    chosen = rng.permutation([k for k in layout.distinct if fault == "tails" or np.isfinite(sd[k])])
    if len(chosen) < 1 + (fault == "correlation"):
        return None
    k, sign = chosen[0], rng.choice([-1, 1])
    levels = np.full((2, len(mean)), np.nan)
    levels[:, k] = 0.025, 0.975
    low, high = marginals.ppf(levels)[:, k]
    ends = np.cumsum([layout.size(name) for name in layout.variables])[:-1]

    def spoil(draws, length):
        flat = layout.flat(draws, next(iter(draws.values())).shape[:2])
        # Whole draws are rejected, so everything else stays right given the cut.
        kept = [c[(c[:, k] >= low) & (c[:, k] <= high)] for c in flat] if fault == "tails" else flat
        flat = np.stack([chain[:length] for chain in kept])
        x = flat[..., k]
        if fault == "mean":
            x += 0.2 * sign * sd[k]
        elif fault == "sd":
            x += 0.15 * sign * (x - mean[k])
        elif fault == "correlation":
            x[:] = _decorrelated(x.ravel(), flat[..., chosen[1]].ravel()).reshape(x.shape)
        return dict(zip(layout.variables, np.split(flat, ends, axis=2), strict=True))

    return spoil


def _supplied(model, spoil, rng):
    return verdict(model, model._layout.shaped(spoil(independent(model, rng, 1200), 1000), (4, 1000)), rng)


def _sampled(model, spoil, rng):
    class Spoiled(type(model)):
        def _run_sampler(self, sampling):
            trace = super()._run_sampler(replace(sampling, draws=sampling.draws * 6 // 5))
            return Trace(spoil(trace.draws, sampling.draws))

    reference = model._twin(random_state=int(rng.integers(2**31)))
    reference.__class__ = Spoiled
    return judge(reference, "nuts").verdict


def power():
    rng, models = np.random.default_rng(2), posteriors()
    for title, judged, most in (
        ("supplied draws, ESS 4,000", _supplied, 50),
        ("NUTS, defaults", _sampled, 20),
    ):
        print(f"\n| Caught: {title} | {' | '.join(FAULTS.values())} |\n|---|--:|--:|--:|--:|")
        for name, (model, times) in models.items():
            cells = []
            for fault in FAULTS:
                spoilers = [_spoiler(fault, model, rng) for _ in range(min(times * most // 100, most))]
                caught = [judged(model, spoil, rng) == "disagree" for spoil in spoilers if spoil]
                cells.append(f"{sum(caught)} of {len(caught)}" if caught else "-")
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _ordinary(name, rng):
    """A model at its defaults, and fresh data of a random size for it."""
    n, d = int(10 ** rng.uniform(0.5, 3.5)), int(rng.integers(1, 5))
    groups = rng.integers(rng.choice([1, 3, 20]), size=n)
    X = rng.normal(size=(n + 20, d)) @ rng.normal(size=(d, d)) * 10 ** rng.uniform(-2, 2)
    signal = X @ (rng.normal(size=d) / X.std(axis=0))
    labels = signal + rng.logistic(size=len(X)) > np.median(signal)
    pool = bool(rng.random() < 0.3)
    match name:
        case "beta-bernoulli":
            return {"pool": pool}, {"y": rng.random(n) < rng.beta(0.5, 1), "groups": groups}
        case "gamma-poisson":
            return {"pool": pool}, {"y": rng.poisson(10 ** rng.uniform(-1, 2), n), "groups": groups}
        case "dirichlet-multinomial":
            return {}, {"y": rng.multinomial(n, rng.dirichlet(np.ones(d + 1)), 1)}
        case "gaussian":
            return {"covariance_type": str(rng.choice(["full", "tied", "diag", "spherical"]))}, {
                "X": X[:n],
                "groups": groups % 2,
            }
        case "linear-regression":
            return {}, {"X": X, "y": signal + rng.normal(size=len(X))}
        case "logistic-regression" | "gaussian-discriminant" | "naive-bayes":
            return {}, {"X": X, "y": labels}
        case "gaussian-mixture":
            centres = 12 * np.eye(4)[: max(d, 2), :3]
            return {"n_components": len(centres)}, {
                "X": rng.normal(centres[rng.integers(len(centres), size=300)])
            }
        case "lda":
            topics = np.kron(np.eye(3), np.full(15, 1 / 15))
            return {"n_components": 3}, {
                "X": rng.multinomial(60, rng.dirichlet(np.full(3, 0.3), 200) @ topics)
            }
        case "bayesian-network":
            edges = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")]
            shapes = {"a": (3,), "b": (3, 2), "c": (3, 2), "d": (2, 2, 3)}
            tables = {v: rng.dirichlet(np.full(s[-1], 2.0), s[:-1]) for v, s in shapes.items()}
            if (kind := rng.integers(3)) == 0:
                return {"edges": edges, "tables": tables}, {"evidence": {"d": int(rng.integers(3))}}
            frame = bz.BayesianNetwork(edges, tables).sample(n + 100, random_state=rng)
            return {"edges": edges}, {"X": frame.mask(rng.random(frame.shape) < 0.1 * (kind == 2))}
    side = int(rng.integers(3, 8))
    pairs = [(k, k + 1) for k in range(side**2) if (k + 1) % side] + [
        (k, k + side) for k in range(side**2 - side)
    ]
    return {"factors": [(pair, np.exp(rng.normal(0, 0.5, (2, 2)))) for pair in pairs]}, {"evidence": {0: 1}}


def samplers():
    """Our own samplers under the whole default check, each run on new data."""
    rng, rows = np.random.default_rng(3), {}
    for name, concept in CONCEPTS.items():
        rows[name] = Counter()
        for _ in range(60 if concept.samplers == ("nuts",) and concept.reference == "exact" else 30):
            options, data = _ordinary(name, rng)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                report = bz.check(concept.load()(**options, random_state=int(rng.integers(2**31))), **data)
            rows[name][report.verdict] += 1
            if report.verdict != "agree":
                print(
                    f"<!-- {name}, {report.description.data}: {report.verdict}: {report.reason} -->",
                    flush=True,
                )
        print(f"<!-- {name}: {dict(rows[name])} -->", flush=True)
    show(rows, "Our samplers")


def cost():
    """Judging against sampling the same draws, and calibration against plain fits."""
    from benchmarks.conjugate import by_hand, data

    for name in ("gamma-poisson", "beta-bernoulli", "gaussian"):
        cls = CONCEPTS[name].load()
        reference = cls(random_state=0).fit(**cls._example().arguments)
        sample = partial(reference._twin, method="nuts", draws=3000)
        sampled = sample()
        judging = best_time(
            lambda a=sampled, b=reference: decide(compare_twins(a, b, np.random.default_rng(0))), 10
        )
        row(
            f"{name}: judging the demo's draws, against sampling them",
            1e3 * judging,
            1e3 * best_time(sample, 10),
            "ms",
            1,
        )
    for name in ("BetaBernoulli", "Gaussian"):
        model = getattr(bz, name)(random_state=0)
        by_hand(name, data(name, 20))
        bz.calibrate(clone(model), simulations=20)
        seconds, _ = timed(partial(bz.calibrate, model, simulations=200))
        row(
            f"{name}: 200 calibration runs, against 20 of pm.sample",
            seconds,
            20 * best_time(partial(by_hand, name, data(name, 20))),
            "s",
            1,
        )


if __name__ == "__main__":
    main(false_alarms, power, samplers, cost)
