"""How often the check accuses a right sampler, and how often it catches a wrong one.

python -m benchmarks.verdict [false_alarms] [power] [samplers] [cost]
"""

import warnings
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from scipy import special
from scipy.signal import lfilter
from sklearn.base import clone

import bayeszoo as bz
from bayeszoo.checking.twins import compare_twins, judge
from bayeszoo.checking.verdict import decide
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
        if isinstance(model, bz.GammaPoisson):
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


def _spoil(fault, model, rng):
    """Independent draws with one fault in one quantity, or None where the fault has no meaning."""
    draws, layout = independent(model, rng), model._layout
    name = next(iter(draws))
    marginals, flat = model._reference().marginals[name], draws[name].reshape(4000, -1)
    k = rng.integers(flat.shape[1])
    mean, sd, x = marginals.mean().ravel()[k], marginals.std().ravel()[k], flat[:, k]
    if fault == "mean":
        x += rng.choice([-0.2, 0.2]) * sd
    elif fault == "sd":
        x[:] = mean + rng.choice([0.85, 1.15]) * (x - mean)
    elif fault == "tails":
        # Whole draws are rejected, so everything else stays right given the cut.
        more = model._posterior_draws(4600, rng)
        low, high = marginals.ppf(np.reshape([0.025, 0.975], (2, *[1] * np.ndim(marginals.mean())))).reshape(
            2, -1
        )[:, k]
        value = more[name].reshape(4600, -1)[:, k]
        keep = np.flatnonzero((value > low) & (value < high))[:4000]
        return layout.shaped({n: v[keep] for n, v in more.items()}, (4, 1000)) if len(keep) == 4000 else None
    elif flat.shape[1] < 2:
        return None
    else:
        # Reorder one quantity's draws, which keeps its marginal, until a correlation has moved by 0.2.
        y, values = flat[:, k - 1], np.sort(x)
        before = np.corrcoef(x, y)[0, 1]
        own, other = (special.ndtri((v.argsort().argsort() + 0.5) / 4000) for v in (x, y))
        for pull in np.arange(0.01, 5, 0.01) * (-1 if before > 0.1 else 1):
            x[:] = values[(own + pull * other).argsort().argsort()]
            if abs(np.corrcoef(x, y)[0, 1] - before) >= 0.2:
                break
    return draws | {name: flat.reshape(draws[name].shape)}


def power():
    rng, rows = np.random.default_rng(2), {}
    for name, (model, times) in posteriors().items():
        for fault in ("mean", "sd", "correlation", "tails"):
            spoiled = (_spoil(fault, model, rng) for _ in range(min(times, 50)))
            rows[name, fault] = [
                verdict(model, draws, rng) == "disagree" for draws in spoiled if draws is not None
            ]
    print("\n| Caught | mean 0.2 sd | sd 15% | correlation 0.2 | tails cut |\n|---|--:|--:|--:|--:|")
    for name in posteriors():
        cells = [
            f"{sum(caught)} of {len(caught)}" if caught else "-"
            for (own, _), caught in rows.items()
            if own == name
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _ordinary(name, rng):
    """A model at its defaults, and fresh data of a random size for it."""
    n, d = int(10 ** rng.uniform(0.5, 3.5)), int(rng.integers(1, 5))
    groups = rng.integers(rng.choice([1, 3, 20]), size=n)
    X = rng.normal(size=(n + 20, d)) @ rng.normal(size=(d, d)) * 10 ** rng.uniform(-2, 2)
    signal = X @ (rng.normal(size=d) / X.std(axis=0))
    labels = signal + rng.logistic(size=len(X)) > np.median(signal)
    match name:
        case "beta-bernoulli":
            return {}, {"y": rng.random(n) < rng.beta(0.5, 1), "groups": groups}
        case "gamma-poisson":
            return {}, {"y": rng.poisson(10 ** rng.uniform(-1, 2), n), "groups": groups}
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
            a = rng.integers(3, size=n + 20)
            b = (a + rng.poisson(0.3, len(a))) % 3
            return {"edges": [("a", "b"), ("b", "c")]}, {
                "X": pd.DataFrame({"a": a, "b": b, "c": rng.random(len(a)) < 0.2 + 0.3 * b})
            }
    states = {"a": [0, 1], "b": [0, 1]}
    ring = [
        bz.Factor({f"x{k}": states["a"], f"x{(k + 1) % 12}": states["b"]}, rng.gamma(3, size=(2, 2)))
        for k in range(12)
    ]
    return {"factors": ring}, {}


def samplers():
    """Our own samplers under the whole default check, each run on new data."""
    rng, rows = np.random.default_rng(3), {}
    for name, concept in CONCEPTS.items():
        rows[name] = Counter()
        for _ in range(100 if concept.samplers == ("nuts",) and concept.reference == "exact" else 30):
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
