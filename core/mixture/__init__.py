"""What the two mixture twins share. Each group stands on those before it.

The pass over the rows:  `sweep` is the kernel and `gaps` its missing cells; `rows` runs it on all cores, and
                         `parts` on rows that lie elsewhere. `conjugate` turns its tally into a posterior.
The prior:               `scales` measures the clusters with `kmeans` and `knots`, and `parameters` builds on that.
The best mode:           `search` races `starts`, and tries a `repair` of the winner.
After a fit:             `labels` aligns the draws, and `predictive` scores new rows.
"""
