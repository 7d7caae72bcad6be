"""What a mixed model says about new rows."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.data.columns import Column
from linkwise.data.frame import Frame
from linkwise.design.random import RandomTerm
from linkwise.design.rows import Rows
from linkwise.fitted.base import FittedModel, refuse_options
from linkwise.fitted.estimands import Estimands, LinearEstimands
from linkwise.fitted.mixed.predictions import AverageEstimands, GroupEstimands, Members, Modes, prior_variances
from linkwise.fitted.mixed.questions import Asked, Question
from linkwise.fitting.mixed.optimum import MixedOptimum
from linkwise.formula.tree import Node


class PredictingModel(FittedModel):
    """Each method takes the option `group`, which `Question` reads."""

    terms: list[RandomTerm]
    optimum: MixedOptimum
    modes: Modes

    def new_rows(
        self, frame: Frame, given: Mapping[str, Column] | None = None, group: str | None = None, **options: Any
    ) -> Rows:
        groups = Question.of(self.design, self.terms, frame, group).groups
        return self.design.new_rows(frame, [*self.predictors, *self.design.offset_nodes, *groups], given)

    @property
    def predictors(self) -> list[Node]:
        slopes = [node for term in self.terms for node in term.bar.effects.variables]
        return list({node.label: node for node in (*super().predictors, *slopes)}.values())

    def shown_columns(self, frame: Frame) -> list[str]:
        groups = self.design.columns_of([node for term in self.terms for node in term.bar.groups])
        return list(dict.fromkeys([*super().shown_columns(frame), *(name for name in groups if name in frame.names)]))

    def _asked(self, rows: Rows, group: str | None = None, **options: Any) -> Asked:
        refuse_options(self, options)
        return Asked(Question.of(self.design, self.terms, rows.scope.frame, group), rows)

    def predictor(self, rows: Rows, scale: Literal["response", "link"], **options: Any) -> Estimands:
        asked, fixed = self._asked(rows, **options), super().predictor(rows, scale)
        assert isinstance(fixed, LinearEstimands)
        if asked.question.kind in ("known", "new"):
            return GroupEstimands.of(self.modes, fixed, asked.members(), asked.partitions)
        if asked.question.kind == "average" and scale == "response" and self.family.link.name != "identity":
            return AverageEstimands(self.optimum, fixed, asked.members().columns)
        return fixed

    def observation_predictor(self, rows: Rows, **options: Any) -> Estimands:
        asked, fixed = self._asked(rows, **options), super().predictor(rows, "link")
        assert isinstance(fixed, LinearEstimands)
        is_known = asked.question.kind == "known"
        return GroupEstimands.of(self.modes, fixed, asked.members().known(), asked.partitions) if is_known else fixed

    @property
    def roots(self) -> list[Floats]:
        """A square root of each term's covariance, in its working columns."""
        return self.optimum.parameters.exact_roots(self.params)

    def extra_spread(self, rows: Rows, **options: Any) -> Numbers:
        return prior_variances(self.roots, self._asked(rows, **options).unobserved())

    def extra_draws(self, rows: Rows, rng: np.random.Generator, count: int, **options: Any) -> Numbers:
        asked = self._asked(rows, **options)
        return random_parts(rng, count, self.roots, Members(asked.unobserved(), asked.partitions()))

    def prediction_notes(self, rows: Rows, **options: Any) -> dict[str, Any]:
        return {"group_status": self._asked(rows, **options).statuses()}


def random_parts(rng: np.random.Generator, count: int, roots: list[Floats], members: Members) -> Floats:
    """`count` draws of the rows' random part, with new effects for each group."""
    total = np.zeros((count, len(members.codes[0])))
    for root, columns, groups in zip(roots, members.columns, members.codes, strict=True):
        for column in root.T @ columns:
            total += rng.normal(size=(count, groups.max(initial=0) + 1))[:, groups] * column
    return total
