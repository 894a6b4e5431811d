"""Topics in text: latent Dirichlet allocation.

    topic_word[k] ~ Dirichlet(topic_word_prior),   doc_topic[d] ~ Dirichlet(doc_topic_prior),
    each word of document d ~ Categorical(doc_topic[d] @ topic_word)

`text` splits raw text into words, `documents` turns any input into counts, `partitions` does so on Dask workers,
and `vocabulary` chooses the words. `settings` checks the options, `estimator` fits the topics, `fitted` and
`summary` answer questions about them, and `selection` holds documents out.
"""

from bayeszoo.estimators.lda.estimator import LatentDirichletAllocation

__all__ = ["LatentDirichletAllocation"]
