"""Shares from a file: one column of labels, or one column of counts for each category."""

import pandas as pd

from bayeszoo.cli import groups


class Adapter(groups.Adapter):
    def takes_several(self, sample: pd.DataFrame) -> bool:
        return all(dtype.kind in "iuf" for dtype in sample.dtypes)
