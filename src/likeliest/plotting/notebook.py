"""A figure that a notebook displays without pyplot. Importing this module imports Matplotlib."""

import io

from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """A ``Figure`` that IPython can display before any Matplotlib backend has been selected."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()
