"""Figures of fits and of checks."""
