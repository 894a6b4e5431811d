"""Latent Dirichlet allocation by mean-field variational EM.

    alpha[k] ~ Exponential(1) unless fixed,   phi[k] ~ Dirichlet(beta),   theta[d] ~ Dirichlet(alpha),
    each token of document d: z ~ theta[d], word ~ phi[z]

Take q = prod Dirichlet(phi_k | lambda_k) prod Dirichlet(theta_d | gamma_d) prod Categorical(z | r), and write
A_dk = exp E[ln theta_dk] and B_wk = exp E[ln phi_kw]. Maximising the lower bound over one factor at a time gives

    r_dwk     = A_dk B_wk / S_dw,   where S_dw = sum_k A_dk B_wk
    gamma_dk  = alpha_k + sum_w n_dw r_dwk
    lambda_wk = beta    + sum_d n_dw r_dwk

and with r at its optimum the bound is

    sum n_dw ln S_dw - sum_d KL(gamma_d || alpha) - sum_k KL(lambda_k || beta) + ln P(alpha).

A learnt alpha maximises the same bound. Every update starts from the last value, so the bound never falls. The
online version moves lambda part of the way to what one batch, scaled up to the whole corpus, suggests.

After Blei, Ng and Jordan (2003) and Hoffman, Blei and Bach (2010).
`steps` has the updates, `shards` applies them to the documents, `start` finds a starting point, `fit` is the batch
loop and `online` the online update.
"""
