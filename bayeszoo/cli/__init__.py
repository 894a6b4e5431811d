"""The command line."""

from bayeszoo.cli.main import main

__all__ = ["main"]
