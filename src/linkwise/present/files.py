"""Writes pictures and pages, and explains a path that will not do."""

import io
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

lazy import matplotlib
lazy from matplotlib.axes import Axes

from linkwise.errors import OptionError, listing

PAGES = (".html", ".htm")
PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
_UNDATED: frozendict[str, Any] = frozendict(
    {"svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]), "pdf": {"CreationDate": None}}
)
"""So that the same plot is the same file."""


def writable(location: str | os.PathLike[str], endings: Sequence[str], data: Path | None) -> Path:
    """To be asked before the work is done."""
    if not isinstance(location, str | os.PathLike):
        raise OptionError(f"Give the path of a file to write, not {type(location).__name__}.")
    path = Path(os.path.expanduser(location))  # noqa: PTH111 - Path.expanduser raises on a name like "~draft.html"
    if path.is_dir():
        raise OptionError(f"{path} is a folder. Give the name of a file.")
    if not path.parent.is_dir():
        raise OptionError(f"{path} cannot be written, because there is no folder {path.parent}. Make it first.")
    if data is not None and data.exists() and path.exists() and path.samefile(data):
        raise OptionError(f"Writing {path} would overwrite the data. Choose another name.")
    for name in (path, path.resolve()):
        if name.suffix.lower() not in endings and not (_is_stream(path) and endings == PAGES):
            raise OptionError(f"{name} cannot be written. The name must end with one of: {listing(endings)}.")
    return path


def write(path: Path, content: bytes) -> None:
    """All or nothing: an old file stays until the new one is whole."""
    try:
        if _is_stream(path):
            path.write_bytes(content)
        else:
            _replace(path.resolve(), content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OptionError(f"{path} cannot be written: {error.strerror or error}.") from error


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout."""
    return path.exists() and not path.is_file()


def _replace(path: Path, content: bytes) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError("it is read-only")
    # Not from tempfile, whose files only their owner may read.
    draft = path.with_name(f".linkwise-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
