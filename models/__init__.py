"""The PyMC models and their Gibbs step methods."""
