"""A fit's methods about observations, old and new."""

from linkwise.models.core import FitCore


class Observing(FitCore):
    pass
