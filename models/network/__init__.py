"""Discrete networks in PyMC.

    Bayesian network:     x_v | parents ~ Categorical(table_v[parents]),   each row of a table ~ Dirichlet(a)
    Markov random field:  P(x) = prod_f table_f[x_f] / Z

`queries` samples the variables given the tables, and `tables` samples the tables given rows of data. Both
redraw small groups of variables at once (`blocks` and `imputation`), because a single variable cannot move where
a deterministic table ties it to others. `forward` gives starts, and `annealing` estimates Z.
"""
