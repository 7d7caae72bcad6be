"""The comparison of nested fits."""

from typing import Any

from linkwise.arrays import quiet
from linkwise.errors import OptionError
from linkwise.inference.nested import nested_table
from linkwise.models.fit import Fit


@quiet
def anova(*fits: Fit) -> Any:
    """Likelihood-ratio tests (F tests where the dispersion is estimated) between nested models of the same rows.

    The table has a row for each model, the smallest first, with its test against the one before.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise OptionError("lw.anova compares two or more fits. For the terms of one, use fit.anova().")
    return fits[0]._table(nested_table([fit._model for fit in fits]))
