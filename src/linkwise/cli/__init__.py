"""The `linkwise` command. This module turns whatever happens into an exit status and at most one message."""

import io
import os
import sys
from collections.abc import Sequence

import click

from linkwise.cli.commands import linkwise
from linkwise.cli.wording import in_options
from linkwise.errors import LinkwiseError, printable

_FAILED, _MISTAKE = 1, 2
_INTERRUPTED, _PIPE_CLOSED = 130, 141
"""What a shell reports for SIGINT and SIGPIPE."""


def main(arguments: Sequence[str] | None = None) -> int:
    if sys.stdout is None:
        return _complain("Standard output is closed.", _FAILED)
    if isinstance(sys.stdout, io.TextIOWrapper):
        if type(sys.stdout.buffer) is io.FileIO and sys.stdout is sys.__stdout__:
            # With PYTHONUNBUFFERED set, Python drops the rest of a partial write without an error.
            sys.stdout = open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)  # noqa: SIM115
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except OSError as error:
        _discard_output()
        return _complain(f"{error.strerror or error}.", _FAILED)
    except MemoryError:
        return _complain(
            "There is not enough memory. Use fewer rows or terms, or a Parquet file, which is streamed.", _FAILED
        )
    return status


def _run(arguments: list[str]) -> int:
    try:
        with linkwise.make_context("linkwise", arguments or ["--help"]) as context:
            linkwise.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        return _complain(printable(error.format_message()) + hint, _MISTAKE)
    except LinkwiseError as error:
        return _complain(in_options(str(error)), _FAILED if isinstance(error.__cause__, OSError) else _MISTAKE)
    return 0


def _complain(message: str, status: int) -> int:
    print("Error:", message, file=sys.stderr)
    return status


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
