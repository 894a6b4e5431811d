"""Linear regression from a file."""

from bayeszoo.cli.design import Adapter

__all__ = ["Adapter"]
