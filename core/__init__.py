"""What both twins stand on: priors, sufficient statistics and shared kernels."""

from bayeszoo.core.caches import ensure_writable

ensure_writable()
