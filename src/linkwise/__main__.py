"""The process of the `linkwise` command, and of `python -m linkwise`."""

import gc
import sys

lazy from linkwise.cli import main


def run() -> int:
    # Imports make many objects and little garbage, so searching them, now and again at exit, only wastes time.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(run())
