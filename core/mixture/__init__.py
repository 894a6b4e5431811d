"""What the two mixture twins share: the pass over the rows, the prior, and places to start from."""
