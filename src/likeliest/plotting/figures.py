"""Creation and saving of figures, without pyplot, so with no window and no global state."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from likeliest.io.output import open_atomic
from likeliest.optional import import_optional
lazy from likeliest.plotting.notebook import NotebookFigure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 110


def make_figure(width: float = 10, height: float = 4) -> Figure:
    """Make an empty figure of the given size in inches."""
    import_optional("matplotlib.figure", "plotting")
    return NotebookFigure((width, height), layout="constrained")


def escape_label(name: Any) -> str:
    """Convert a value to text that Matplotlib draws literally, not as math between dollar signs."""
    return str(name).encode(errors="replace").decode().replace("$", r"\$")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure atomically, in the format that the suffix of ``path`` names, or as PNG."""
    with open_atomic(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower() or "png", dpi=_DOTS_PER_INCH)
