"""The object that every fitter returns."""

from linkwise.models.effects import Effects
from linkwise.models.inferring import Inferring
from linkwise.models.observing import Observing
from linkwise.models.showing import Showing


class Fit(Inferring, Effects, Observing, Showing):
    """A fitted model. It cannot be changed, and its tables come in the library that the data came in."""
