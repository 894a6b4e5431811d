"""What both twins stand on: priors, sufficient statistics and shared kernels."""
