"""The result of a check, as an object, as text and as one self-contained HTML page."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayeszoo.checking.differences import Differences
from bayeszoo.checking.verdict import Decision
from bayeszoo.core import options
from bayeszoo.estimators.base import Description
from bayeszoo.io.atomic import PathLike, write_atomically
from bayeszoo.registry import Concept, concept_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayeszoo.plots.style import Plot


@dataclass(repr=False)
class Report:
    """What `bz.check` found.

    verdict: "agree", "disagree" or "inconclusive". reason: why, in a sentence or two.
    table: one row for each quantity, worst first. tests: the single tests behind it.
    sampled, reference: the two fitted twins. kind: what the reference is.
    notes: further sentences. tables: further tables, by heading.
    """

    verdict: str
    reason: str
    table: pd.DataFrame
    tests: pd.DataFrame
    sampled: Any
    reference: Any
    kind: str
    notes: tuple[str, ...] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    supplied: bool = False
    #: What the page is about, where that is not the reference's own concept.
    concept: Concept | None = None
    #: The name of the file that the data came from, for the page.
    source: str | None = None

    @classmethod
    def of(
        cls, decision: Decision, found: Differences, sampled: Any, reference: Any, supplied: bool = False
    ) -> "Report":
        """The report of a decision on two twins. `supplied` says that the draws are a user's."""
        return cls(
            decision.verdict,
            decision.reason,
            decision.table,
            decision.tests,
            sampled,
            reference,
            found.kind,
            found.notes,
            supplied=supplied,
        )

    @cached_property
    def description(self) -> Description:
        """The data, the model and its prior, in words."""
        return self.reference._describe()

    @property
    def all_notes(self) -> tuple[str, ...]:
        """The fit's notes, and then the check's."""
        return self.description.notes + self.notes

    @property
    def sampler(self) -> str:
        """What was judged, in words."""
        name = (
            "Supplied draws"
            if self.supplied
            else {"nuts": "NUTS", "gibbs": "Gibbs sampling"}[self.sampled.method_]
        )
        trace = getattr(self.sampled, "trace_", None)
        if not trace or not trace.draws:
            return name
        chains, draws = next(iter(trace.draws.values())).shape[:2]
        return f"{name}, {chains} {'chain' if chains == 1 else 'chains'} of {draws:,} draws"

    @cached_property
    def plots(self) -> dict[str, "Plot"]:
        """The plots on offer, by name."""
        from bayeszoo.plots.twins import twin_plots

        own = concept_of(self.reference).hook("plots", "report_plots")
        return (own or twin_plots)(self.sampled, self.reference, self.table)

    def plot(self, kind: str | None = None) -> "Figure":
        """One of `plots` as a Matplotlib figure; by default the first. The worst quantities are shown."""
        return self.plots[options.one_of("kind", kind or next(iter(self.plots)), self.plots)].figure()

    def to_html(self, path: PathLike | None = None) -> str:
        """The report as one page that needs no other file. It is written to `path` if that is given."""
        from bayeszoo.checking.page import render

        page = render([(self, None)])
        if path is not None:
            write_atomically(path, page.encode())
        return page

    def __repr__(self) -> str:
        more = [f"... and {len(self.table) - 10:,} more in .table"] if len(self.table) > 10 else []
        rows = self.table.head(10).to_string(float_format=lambda value: f"{value:.6g}")
        return "\n".join([f"{self.verdict}: {self.reason}", rows, *more, *self.all_notes])
