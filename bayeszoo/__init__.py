"""Bayesian models that check their own answers."""
