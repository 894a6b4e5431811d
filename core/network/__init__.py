"""Discrete graphical models as products of tables, and the elimination that both twins stand on."""
