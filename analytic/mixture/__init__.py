"""A mixture of K Gaussians, fitted by EM.

    weight ~ Dirichlet(concentration)
    cov[k] ~ InverseWishart(nu, scale),   mu[k] | cov[k] ~ Normal(mean, cov[k] / kappa)
    z ~ Categorical(weight),              x | z ~ Normal(mu[z], cov[z])

For any distribution r over a row's unseen parts (its component z and its missing cells), Jensen's inequality
gives ln p(x) >= E_r[ln p(x, z)] + entropy(r), with equality when r is their posterior. The E-step takes that
r: the responsibilities r[k], proportional to weight[k] Normal(x; mu[k], cov[k]). The bound is then the
log-likelihood of K groups of weighted rows, so the M-step is the mode of `analytic.gaussian`'s posterior, and

    weight[k] = (sum of r[k] + concentration - 1) / (N + K (concentration - 1)).

Each step raises a bound that touches the log posterior, which therefore never falls (Dempster, Laird and
Rubin 1977).
"""

from bayeszoo.analytic.mixture.em import CollapseError, Fit, fit, refit
from bayeszoo.analytic.mixture.reference import overlap, reference, tolerance

__all__ = ["CollapseError", "Fit", "fit", "overlap", "reference", "refit", "tolerance"]
