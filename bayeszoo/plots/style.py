"""The look that all figures share, and the record by which a report offers one."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

#: From Okabe and Ito's palette, which stays distinct under colour blindness.
SAMPLED, REFERENCE, DATA = "#0072B2", "#D55E00", "#1F2933"
COLOURS = [SAMPLED, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", REFERENCE, "#7F7F7F", "#B8A900"]

_STYLE: Any = {
    "axes.prop_cycle": plt.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    # A fixed place spares Matplotlib from measuring every tick label to find one.
    "axes.titley": 1.0,
    "axes.labelsize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "font.size": 9,
    "figure.constrained_layout.use": True,
    # Text stays text in SVG, so the browser supplies any script's glyphs.
    "svg.fonttype": "none",
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the project's style. It also works as a decorator, `@styled()`."""
    # Load the back end first. Jupyter's turns interactive mode on as it loads, which the context would undo.
    plt.draw_if_interactive()
    with plt.rc_context(_STYLE), warnings.catch_warnings():
        # ArviZ's remarks on its own calls, and its advice against plots that are chosen on purpose.
        warnings.filterwarnings(
            "ignore", "(?s)Dataset.to_array is deprecated|.*look binary|Found chain dimension"
        )
        yield


def plain(label: object, most: int = 44) -> str:
    """A user's label, shortened and safe from Matplotlib's reading of $ as mathematics."""
    text = " ".join(str(label).split())
    text = text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return "".join(c for c in text if c.isprintable()).replace("$", r"\$")


def panel_title(label: object) -> str:
    """Like `plain`, in lines that fit one of `grid`'s panels."""
    return textwrap.fill(plain(label, 72), 28)


def grid(panels: int) -> dict[str, Any]:
    """ArviZ's layout arguments for some small panels, two abreast so that a phone can show them."""
    columns = min(panels, 2)
    size = (5.2, 2.8) if panels == 1 else (3.0 * columns, 2.1 * -(-panels // columns))
    return {"col_wrap": columns, "figure_kwargs": {"figsize": size}, "backend": "matplotlib"}


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn only on request, with its heading and a caption on how to read it.

    A `diagnostic` one is about the sampler, not the data, and a page shows it after the results.
    """

    title: str
    caption: str
    draw: Callable[[], Figure]
    diagnostic: bool = False

    def figure(self) -> Figure:
        with styled():
            return self.draw()

    def svg(self) -> tuple[bytes, float]:
        """The image, and its width in inches. Artists with many points should be marked `rasterized`."""
        with styled(), plt.ioff():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure, buffer = self.draw(), io.BytesIO()
            figure.savefig(
                buffer, format="svg", dpi=130, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
            )
            plt.close(figure)
        return buffer.getvalue(), figure.get_figwidth()
