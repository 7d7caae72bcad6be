"""A fit's predictions and effects."""

from linkwise.models.core import FitCore


class Effects(FitCore):
    pass
