"""What the models that predict y from the columns of X share."""
