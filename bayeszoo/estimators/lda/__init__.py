"""Topics in text: latent Dirichlet allocation.

    topic_word[k] ~ Dirichlet(topic_word_prior),   doc_topic[d] ~ Dirichlet(doc_topic_prior),
    each word of document d ~ Categorical(doc_topic[d] @ topic_word)

`text` splits raw text into words, `documents` turns any input into counts, `fitted` answers questions about
the topics, and `estimator` fits them.
"""

from bayeszoo.estimators.lda.estimator import LatentDirichletAllocation

__all__ = ["LatentDirichletAllocation"]
