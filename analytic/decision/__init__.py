"""Decisions about groups whose values Y_g have known posteriors, by quadrature.

For independent groups with CDFs F_g and densities f_g, and a baseline b,

    P(g is best)      = integral of f_g(y) prod_{h != g} F_h(y)
    E[max Y - Y_g]    = integral of F_g(y) (1 - prod_{h != g} F_h(y))
    P(Y_g - Y_b <= d) = E[F_g(Y_b + d)],      P(Y_g / Y_b <= r) = E[F_g(r Y_b)].

Groups that share a prior or a variance are independent once that is given. Each line then holds at every node
of a quadrature over what they share, and the results are averaged.
"""

from bayeszoo.analytic.decision.arms import Arms, decide
from bayeszoo.analytic.decision.tables import BETA, GAMMA, STUDENT

__all__ = ["BETA", "GAMMA", "STUDENT", "Arms", "decide"]
