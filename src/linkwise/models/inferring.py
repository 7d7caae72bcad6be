"""A fit's intervals and tests for its parameters."""

from linkwise.models.core import FitCore


class Inferring(FitCore):
    pass
