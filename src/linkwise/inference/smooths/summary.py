"""What an additive model adds to the summary and to check()."""

from functools import cached_property
from typing import Any

import numpy as np

from linkwise.data.tables import Table
from linkwise.errors import listing
from linkwise.fitted.additive.predicting import AdditiveModel
from linkwise.fitted.base import Finding
from linkwise.fitted.notes import separation_note
from linkwise.inference.smooths.checks import basis_findings, concurvity_findings
from linkwise.inference.smooths.tests import smooth_table


class DescribedAdditiveModel(AdditiveModel):
    @cached_property
    def smooth_table(self) -> Table:
        return smooth_table(self)

    def tables(self) -> dict[str, dict[str, Any]]:
        return {"Smooth terms (approximate tests)": self.smooth_table} if self.structure.terms else {}

    def facts(self) -> list[str]:
        explained, null = 100 * self.deviance_explained, _shown(self.null_deviance)
        lines = [
            f"{name}: {_shown(one.scale.answer(one.values(self.params))[0])}" for name, one in self.auxiliary.items()
        ]
        lines += [
            f"Adjusted R-squared {self.adjusted_r_squared:.3g}; deviance explained {explained:.3g}%",
            f"Deviance {_shown(self.deviance)} on {_shown(self.df_resid)} residual df; null deviance {null}",
            f"{self.criterion_name} criterion {_shown(self.criterion)}; scale {_shown(self.dispersion)}",
        ]
        if self.family.has_likelihood:
            aic = _shown(2 * (self.n_parameters - self.log_likelihood))
            name = "AIC" if self.aic_kind == "ML" else "conditional AIC"
            lines.append(f"Log-likelihood {_shown(self.log_likelihood)}; {name} {aic} on {self.n_parameters:.4g} df")
        return lines

    def notes(self) -> list[str]:
        notes = []
        if self.recession is not None:
            notes.append(separation_note(self))
        if short := [placed.term.label for placed in self.structure.placed if len(placed.own) < len(placed.term.names)]:
            notes.append(
                f"Part of {listing(short)}, such as its straight line, is already in the model through other terms. "
                "The smooth and its test cover only the rest."
            )
        return notes

    def own_checks(self, rng: np.random.Generator) -> list[Finding]:
        return [*basis_findings(self, rng), *concurvity_findings(self)]


def _shown(value: float) -> str:
    return f"{value:.1f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"
