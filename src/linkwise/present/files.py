"""Writes pictures and pages, and explains a path that will not do."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwise.errors import OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMATS = ("png", "pdf", "svg", "jpg", "jpeg", "tif", "tiff", "webp")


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


def picture(ax: "Axes", kind: str) -> bytes:
    stream = io.BytesIO()
    undated: dict[str, Any] = {
        "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
        "pdf": {"CreationDate": None},
    }
    figure = ax.get_figure()
    assert figure is not None
    figure.figure.savefig(stream, format=kind, dpi=150, metadata=undated.get(kind))
    return stream.getvalue()


def save_picture(ax: "Axes", location: str) -> None:
    write(writable(location), picture(ax, picture_format(location)))
