"""What both twins of the topic model stand on: the prior, and the tools that judge anybody's topics.

    doc_topic_prior[k] ~ Exponential(1)                  unless the user fixes it
    topic_word[k]      ~ Dirichlet(topic_word_prior)     for each of K topics, over V words
    doc_topic[d]       ~ Dirichlet(doc_topic_prior)      for each of D documents
    each token of document d: topic z ~ doc_topic[d], then word ~ topic_word[z]

A corpus is a SciPy CSR array of counts, shaped (D, V).
"""
