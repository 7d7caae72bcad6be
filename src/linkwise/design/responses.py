"""Reads the left of a formula, with the weights, as the response that a family expects."""

from dataclasses import dataclass, replace

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.roles import Roles, spoken
from linkwise.design.rows import Rows
from linkwise.design.sample import Sample
from linkwise.errors import DataError, listing
from linkwise.families.base import Family
from linkwise.families.response import Response, product, weighted
from linkwise.formula.tree import Call, Node


@dataclass(frozen=True, eq=False)
class ResponseReader:
    node: Node
    family: Family
    roles: Roles
    success: str | None
    """The label that counts as 1, if the response is labels."""

    @staticmethod
    def learn(node: Node, family: Family, sample: Sample) -> ResponseReader:
        if node.label in sample.suffixes and not (family.has_trials and _is_pair(node)):
            hint = "Give two columns" if family.has_trials else 'Use family="binomial"'
            raise node.error(
                f"{node.label} does not suit the {family.name} family. {hint}: cbind(successes, failures)."
            )
        levels, roles = sample.levels.get(node.label), sample.roles
        if roles.given:
            # Only the names of the arrays, so that it holds no rows.
            roles = replace(roles, given=dict.fromkeys(roles.given, np.zeros(0)))
        if levels is None or not family.has_trials:
            return ResponseReader(node, family, roles, None)
        if len(levels) == 1:
            levels = sample.declared_levels[node.label]
        if len(levels) != 2:
            raise DataError(
                f"The response {spoken(node)} has {len(levels)} level{'s' * (len(levels) > 1)} ({listing(levels)}), "
                f"but the {family.name} family needs two. "
                f'Say which is the success, as in {node.label} == "{levels[-1]}".'
            )
        return ResponseReader(node, family, roles, levels[1])

    @property
    def counts(self) -> tuple[Node, ...]:
        """The successes and failures of cbind(), or nothing."""
        return self.node.children if _is_pair(self.node) else ()

    def read(self, rows: Rows) -> Response:
        weights, frequency = (
            _amounts(rows, self.roles.weights, "Weights"),
            _amounts(rows, self.roles.frequency, "Frequencies"),
        )
        family = self.family
        if self.counts:
            successes, failures = (_amounts(rows, node, "Counts of successes and failures") for node in self.counts)
            assert successes is not None and failures is not None
            trials = successes + failures
            return Response(successes / (trials + (trials == 0)), weights, trials, frequency)
        if self.success is not None:
            factor = rows.scope.factor(self.node)
            code = factor.levels.index(self.success) if self.success in factor.levels else -1
            y = (factor.codes[rows.at] == code).astype(float)
        else:
            y = np.ascontiguousarray(rows.number(self.node))
            if not (allowed := family.in_support(y)).all():
                if (mass := product(weights, frequency)) is not None:
                    allowed = allowed | (mass == 0)
                rule = f"For the {family.name} family the response must be {family.support}."
                rows.refuse(~allowed, self.node, y, f"{rule} Correct it, or choose another family.")
        if "zero" in family.predictors:
            remedy = "With zero= the response must be a whole number. For a rate, give the count and exposure=."
            rows.refuse(weighted(y % 1, product(weights, frequency)) > 0, self.node, y, remedy)
        if not family.has_trials:
            return Response(y, weights, None, frequency)
        if weights is None and family.has_likelihood and np.dot(y, 1 - y) > 0:
            remedy = (
                "A proportion needs its number of trials: give them as weights=, or write cbind(successes, failures). "
                "If there are none, use the quasibinomial or the beta family."
            )
            rows.refuse((y > 0) & (y < 1), self.node, y, remedy)
        return Response(y, None, weights, frequency)


def _is_pair(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "cbind" and len(node.arguments) == 2


def _amounts(rows: Rows, node: Node | None, what: str) -> Floats | None:
    if node is None:
        return None
    values = rows.number(node)
    rows.refuse(values < 0, node, values, f"{what} cannot be negative. Correct or remove that row.")
    return values
