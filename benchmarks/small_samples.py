"""How well the Gaussian's default prior predicts from few rows, by simulation: python -m benchmarks.small_samples

Neighbouring columns have the given correlation. The loss is the true log density of a new row less the predicted one.
"""

import numpy as np
from scipy import stats

from bayeszoo.analytic import gaussian
from bayeszoo.core.gaussian import default_prior, statistics, weak_prior
from bayeszoo.core.threads import serial_blas

FITS = [(weak_prior, "full"), (default_prior, "full"), (default_prior, "diag")]


def trial(rng: np.random.Generator, rows: int, cov: np.ndarray) -> list[tuple[float, float, float]]:
    """For each fit: the share of new values and of true variances in their 90% intervals, and the loss."""
    X, new = np.split(rng.standard_normal((rows + 100, len(cov))) @ np.linalg.cholesky(cov).T, [rows])
    seen, found = statistics(X, np.zeros(rows, np.intp), 1, np.ones(rows), full=True), []
    truth = stats.multivariate_normal(cov=cov).logpdf(new)
    for prior, structure in FITS:
        posterior = gaussian.update(prior(seen, structure), seen)
        t = gaussian.predictive(posterior)
        half = stats.t.ppf(0.95, t.freedom) * np.linalg.norm(t.root, axis=-1).ravel()
        ranks = stats.chi2.cdf(posterior.diagonals, t.freedom)
        loss = np.mean(truth - t.logpdf(new, 0))
        found.append((np.mean(np.abs(new - t.location) < half), np.mean(np.abs(ranks - 0.5) < 0.45), loss))
    return found


def main() -> None:
    print("| Rows x columns | Correlation | New values covered | Variances covered | Loss, nats a row |")
    print("|---|--:|--:|--:|--:|")
    for rows, columns in [(5, 1), (5, 3), (6, 10), (12, 10), (30, 30), (100, 30)]:
        for correlation in (0, 0.5, 0.9) if columns > 1 else (0,):
            rng, lags = np.random.default_rng(1), np.abs(np.subtract.outer(range(columns), range(columns)))
            with serial_blas():
                means = np.mean([trial(rng, rows, correlation**lags) for _ in range(3000 // columns)], axis=0)
            forms = (".0%", ".0%", ".1f")
            cells = ("; ".join(f"{v:{form}}" for v in own) for own, form in zip(means.T, forms, strict=True))
            print(f"| {rows} x {columns} | {correlation} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
