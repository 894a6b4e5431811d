"""Latent Dirichlet allocation as a PyMC model, with a collapsed Gibbs step.

    doc_topic_prior[k] ~ Exponential(1)                  unless the user fixes it
    topic_word[k]      ~ Dirichlet(topic_word_prior)
    doc_topic[d]       ~ Dirichlet(doc_topic_prior)
    each word of document d ~ Categorical(doc_topic[d] @ topic_word)      the token's topic is summed out

`model` declares it, `step` holds the step methods, `tokens`, `chain` and `sweep` the sampler under them,
`run` and `averages` a chain's schedule and estimates, and `fit` runs either sampler from start to end.
"""
