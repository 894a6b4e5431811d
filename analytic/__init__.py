"""The references: closed forms, EM, variational Bayes and exact inference. Nothing here imports PyMC."""
