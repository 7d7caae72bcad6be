"""An additive model's predictions, with the options that are its own."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.columns import Column, Factor
from linkwise.data.frame import Frame
from linkwise.design.rows import Rows
from linkwise.design.smooths.terms import RandomTerm
from linkwise.errors import DataError, OptionError, choose
from linkwise.fitted.additive.groups import WithNewGroups, new_groups, without_columns
from linkwise.fitted.additive.model import AdditiveFit
from linkwise.fitted.additive.structure import Placed
from linkwise.fitted.base import FittedModel, refuse_options
from linkwise.fitted.estimands import IDENTITY, Estimands, LinearEstimands, Scale
from linkwise.formula.tree import Node

_ABSENT = "\0"
"""The level that stands in for a grouping column that new data do not have."""


class AdditiveModel(AdditiveFit):
    def adjusted(self, **options: Any) -> tuple[FittedModel, dict[str, Any]]:
        if not options.pop("unconditional", False):
            return self, options
        seen = copy.copy(self)
        # Anything that is computed from the conditional covariance must be so before it is replaced.
        vars(seen).update(corrected_edf=self.corrected_edf, covariance=self.unconditional_covariance)
        vars(seen)["unconditional_covariance"] = self.unconditional_covariance
        return seen, options

    @property
    def predictors(self) -> list[Node]:
        """The groups of random effects are not among them: without those, a prediction is for a typical group."""
        nodes = list(self.design.formula.variables)
        for term in self.structure.terms:
            groups = term.grouping.factors if isinstance(term, RandomTerm) else ()
            nodes += [node for node in term.variables if node not in groups]
        return list({node.label: node for node in nodes}.values())

    @property
    def _random(self) -> list[tuple[Placed, RandomTerm]]:
        return [(placed, placed.term) for placed in self.structure.placed if isinstance(placed.term, RandomTerm)]

    def shown_columns(self, frame: Frame) -> list[str]:
        groups = self.design.columns_of([node for _, term in self._random for node in term.grouping.factors])
        return list(dict.fromkeys([*super().shown_columns(frame), *(name for name in groups if name in frame.names)]))

    def new_rows(self, frame: Frame, given: Mapping[str, Column] | None = None, **options: Any) -> Rows:
        design, excluded = self.design, self._excluded(options.get("exclude"))
        needed, given = [*design.formula.variables, *design.offset_nodes], dict(given or {})
        for placed in self.structure.placed:
            optional = placed.term.grouping.factors if isinstance(placed.term, RandomTerm) else ()
            needed += [] if placed in excluded else [node for node in placed.term.variables if node not in optional]
        required = design.columns_of(needed)
        for placed in self.structure.placed:
            for node in placed.term.variables:
                absent = [name for name in design.columns_of([node]) if name not in (*frame.names, *given, *required)]
                if absent and placed not in excluded and options.get("group") == "known":
                    raise DataError(
                        f'group="known" needs the column \'{absent[0]}\' in the new data. Add it, or use "typical".'
                    )
                given |= {name: self._stand_in(node, placed, frame.n_rows) for name in absent}
                if placed not in excluded and options.get("group") in (None, "known"):
                    needed.append(node)
        return design.new_rows(frame, needed, given)

    def _stand_in(self, node: Node, placed: Placed, count: int) -> Column:
        if (levels := self.design.sample.levels.get(node.label)) is None:
            return np.ones(count)
        is_by = placed.term.by is not None and node is placed.term.by.node
        return Factor(np.zeros(count, dtype=np.int8), (levels[0] if is_by else _ABSENT,), "text")

    def predictor(self, rows: Rows, scale: Literal["response", "link"], **options: Any) -> Estimands:
        left_out, _, spread = self._groups(rows, options)
        new, answer = self.design.encode(rows), IDENTITY if scale == "link" else Scale.of_mean(self.family)
        block = new.x
        if left_out:
            dropped = np.zeros(self.design.rank, dtype=bool)
            dropped[np.concatenate([placed.columns for placed in left_out])] = True
            block = without_columns(block, dropped)
        if spread.any():
            return WithNewGroups(block, new.offset, answer, new.estimable, spread)
        return LinearEstimands(block, new.offset, answer, new.estimable)

    def prediction_notes(self, rows: Rows, **options: Any) -> dict[str, Any]:
        """Which columns there are never depends on the rows' values, so that the parts of a lazy table agree."""
        left_out, is_new, _ = self._groups(rows, options)
        has_groups = any(p not in left_out and not _is_absent(term.grouping.factors, rows) for p, term in self._random)
        return {"new_group": is_new} if has_groups else {}

    def _groups(self, rows: Rows, options: Mapping[str, Any]) -> tuple[list[Placed], Bools, Floats]:
        """The terms that add nothing to the estimates, the rows in new groups, and the variance that those add."""
        rest = dict(options)
        left_out, group = self._excluded(rest.pop("exclude", None)), rest.pop("group", None) if self._random else None
        refuse_options(self, rest)
        group = None if group is None else choose("group", group, ("known", "typical", "new"))
        random = [(placed, term) for placed, term in self._random if placed not in left_out]
        if group in ("typical", "new"):
            left_out += [placed for placed, _ in random]
        if group != "new":
            random = [pair for pair in random if group != "typical" and not _is_absent(pair[1].grouping.factors, rows)]
        sds = [self.group_sd(term) for _, term in random]
        return left_out, *new_groups([term for _, term in random], sds, rows, all_new=group == "new")

    def _excluded(self, labels: object) -> list[Placed]:
        if labels is None or isinstance(labels, str):
            return [] if labels is None else [self.structure.find(labels)]
        if not isinstance(labels, Sequence):
            raise OptionError('exclude= must be the label of a smooth, such as "s(x)", or a list of them.')
        return [self.structure.find(label) for label in labels]


def _is_absent(nodes: Sequence[Node], rows: Rows) -> bool:
    return any(rows.scope.factor(node).levels == (_ABSENT,) for node in nodes)
