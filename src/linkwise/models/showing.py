"""A fit's summary, plots and report."""

from linkwise.models.core import FitCore


class Showing(FitCore):
    pass
