"""Which question a prediction answers: that of a known group, the typical one, a new one, or the average."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from linkwise.arrays import Floats, Ints
from linkwise.data.frame import Frame
from linkwise.design.design import Design
from linkwise.design.random import RandomTerm
from linkwise.design.rows import Rows
from linkwise.errors import DataError, choose, listing
from linkwise.fitted.mixed.predictions import Members
from linkwise.formula.tree import Node

KINDS = ("known", "typical", "new", "average")


@dataclass(frozen=True, eq=False)
class Question:
    terms: Sequence[RandomTerm]
    kind: str
    named: Sequence[bool]
    """Whether the data name each term's group."""
    is_default: bool

    @staticmethod
    def of(design: Design, terms: Sequence[RandomTerm], frame: Frame, group: str | None) -> Question:
        needs = [design.columns_of(term.bar.groups) for term in terms]
        named = [all(name in frame.names for name in names) for names in needs]
        kind = ("known" if any(named) else "typical") if group is None else choose("group", group, KINDS)
        if kind == "known" and not any(named):
            missing = dict.fromkeys(f"'{name}'" for names in needs for name in names if name not in frame.names)
            raise DataError(
                f'group="known" needs the new data to say which group: add the column {listing(missing)}, '
                'or use group="typical", "new" or "average".'
            )
        return Question(terms, kind, named, group is None)

    @property
    def groups(self) -> list[Node]:
        """The grouping variables that the answer depends on."""
        known = [term for term, named in zip(self.terms, self.named, strict=True) if named and self.kind == "known"]
        return [node for term in known for node in term.bar.groups]


@dataclass(frozen=True, eq=False)
class Asked:
    """A question about some rows."""

    question: Question
    rows: Rows

    @cached_property
    def codes(self) -> list[Ints]:
        question, unknown = self.question, np.full(self.rows.n_rows, -1)
        pairs = zip(question.terms, question.named, strict=True)
        return [
            term.factor.lookup(self.rows) if named and question.kind == "known" else unknown for term, named in pairs
        ]

    def members(self) -> Members:
        """A factor that new data leave out is at its typical level, unless the question is about new groups."""
        question = self.question
        columns = [
            term.columns(self.rows) if named or question.kind != "known" else np.zeros((term.width, self.rows.n_rows))
            for term, named in zip(question.terms, question.named, strict=True)
        ]
        return Members(columns, self.codes)

    def unobserved(self) -> list[Floats]:
        """The columns of the effects that a new observation has and the data say nothing about."""
        question = self.question
        if question.kind == "typical" and not question.is_default:
            return [np.zeros((term.width, self.rows.n_rows)) for term in question.terms]
        return Members([term.columns(self.rows) for term in question.terms], self.codes).unknown()

    def partitions(self) -> list[Ints]:
        """Rows with no label are each in a group of their own."""
        pairs = zip(self.question.terms, self.question.named, strict=True)
        return [term.factor.partition(self.rows) if named else np.arange(self.rows.n_rows) for term, named in pairs]

    def statuses(self) -> NDArray[np.str_]:
        question = self.question
        if question.kind != "known":
            return np.full(self.rows.n_rows, question.kind)
        seen = np.array([codes >= 0 for codes in self.codes])
        named = seen[list(question.named)]
        statuses = np.array(["new", "partly new", "known" if all(question.named) else "partly typical"])
        return np.asarray(statuses[named.any(axis=0).astype(int) + named.all(axis=0)])
