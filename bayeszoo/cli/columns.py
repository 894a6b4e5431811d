from bayeszoo.estimators.identifiers import why_left_out

__all__ = ["why_left_out"]
