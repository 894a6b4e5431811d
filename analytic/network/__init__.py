"""Discrete networks, exactly.

    Bayesian network:     x_v | parents ~ Categorical(table_v[parents]),   each row of a table ~ Dirichlet(a)
    Markov random field:  P(x) = prod_f table_f[x_f] / Z

`inference` answers queries on given tables with a junction tree. `learning` finds the tables' posterior in
closed form, and runs EM where cells are missing.
"""
