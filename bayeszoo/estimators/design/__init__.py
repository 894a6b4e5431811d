"""From a table's columns to the design matrix of a regression."""
