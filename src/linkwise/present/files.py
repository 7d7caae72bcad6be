"""Writes pictures and pages, and explains a path that will not do."""

import io
import os
import warnings
from pathlib import Path
from typing import Any

lazy import matplotlib
lazy from matplotlib.axes import Axes

from linkwise.errors import OptionError

_FORMATS = ("png", "pdf", "svg", "jpg", "jpeg", "tif", "tiff", "webp")
_UNDATED: frozendict[str, Any] = frozendict(
    {"svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]), "pdf": {"CreationDate": None}}
)
"""So that the same plot is the same file."""


def writable(location: str | os.PathLike[str]) -> Path:
    """To be asked before the work is done."""
    if not isinstance(location, str | os.PathLike):
        raise OptionError(f"Give the path of a file to write, not {type(location).__name__}.")
    path = Path(os.path.expanduser(location))  # noqa: PTH111 - Path.expanduser raises on a name like "~draft.html"
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        raise OptionError(f"{path} is a folder. Give the name of a file.")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise OptionError(f"{path} cannot be written, because there is no folder {path.parent}. Make it first.")
    return path


def write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OptionError(f"{path} cannot be written: {error.strerror or error}.") from None


def picture_format(location: str) -> str:
    ending = writable(location).suffix.lower().removeprefix(".")
    if ending not in _FORMATS:
        raise OptionError(
            f"The name {location} does not say what kind of picture to write. End it with .png, .pdf or .svg."
        )
    return ending


def picture(ax: Axes, kind: str) -> tuple[bytes, bool]:
    """The file's content, and whether it lacks letters that the font has not got.

    An SVG never does: its text stays text, for the viewer to set.
    """
    stream, figure = io.BytesIO(), ax.get_figure()
    assert figure is not None
    settings = {"svg.fonttype": "none", "svg.hashsalt": "linkwise"}
    with matplotlib.rc_context(settings), warnings.catch_warnings(record=True) as caught:  # type: ignore[arg-type]
        warnings.simplefilter("always")
        figure.figure.savefig(stream, format=kind, dpi=150, metadata=_UNDATED.get(kind))
    return stream.getvalue(), kind != "svg" and any("Glyph" in str(warning.message) for warning in caught)
