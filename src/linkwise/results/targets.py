"""The one way from new rows to estimands, for every model: which groups, which terms and which part are meant."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from linkwise.arrays import Floats, Ints, Numbers
from linkwise.data.frame import Frame
from linkwise.design.chunk import Membership
from linkwise.design.rows import Rows
from linkwise.design.smooths.terms import RandomSmooth
from linkwise.design.spec import ModelSpec
from linkwise.errors import DataError, OptionError, choose, listing, suggestion
from linkwise.families.links import LINKS
from linkwise.formula.tree import Node
from linkwise.linalg.block import Slot
from linkwise.results.estimands import EXPONENTIAL, IDENTITY, Estimands, LinearEstimands, Scale
from linkwise.results.estimates import Estimates
from linkwise.results.means import OverallMeans, PopulationHurdleMeans, PopulationMeans
from linkwise.results.random_effects import GroupEstimands, RandomEffects

GROUPS = ("known", "typical", "new", "average")
_SCALES = frozendict({"zero": Scale(LINKS["logit"]), "dispersion": EXPONENTIAL})


@dataclass(frozen=True, eq=False)
class Target:
    """What a prediction is of. `group` is a known group, the typical one, a new one, or the average over all."""

    spec: ModelSpec
    group: str
    is_default: bool
    named: Sequence[bool]
    """Whether the data name each random term's group."""
    excluded: Container[str]
    part: str | None

    @staticmethod
    def of(
        spec: ModelSpec,
        frame: Frame,
        group: str | None = None,
        exclude: Any = None,
        part: str | None = None,
        **others: Any,
    ) -> Target:
        _refuse_options(spec, {"group": group, "exclude": exclude, "part": part}, others)
        if not isinstance(exclude, str | Sequence | None):
            raise OptionError('exclude= must be the label of a smooth, such as "s(x)", or a list of them.')
        excluded = {
            spec.penalties.find(label).label for label in ([exclude] if isinstance(exclude, str) else exclude or ())
        }
        needs = [spec.columns_of(term.factor.nodes) for term in spec.random]
        named = [
            term.label not in excluded and all(name in frame.names for name in names)
            for term, names in zip(spec.random, needs, strict=True)
        ]
        kind = ("known" if any(named) else "typical") if group is None else choose("group", group, GROUPS)
        if (
            kind == "known"
            and not any(named)
            and (missing := {f"'{n}'": 0 for names in needs for n in names if n not in frame.names})
        ):
            raise DataError(
                f'group="known" needs the new data to say which group: add the column {listing(missing)}, '
                'or use group="typical", "new" or "average".'
            )
        if part is not None:
            names = spec.family.predictors
            part = choose("part", part, ("mean", *["count"] * ("zero" in names), *names[1:]))
        return Target(spec, kind, group is None, named, excluded, part)

    @property
    def variables(self) -> list[Node]:
        """All that the answer depends on."""
        known = [
            term for term, named in zip(self.spec.random, self.named, strict=True) if named and self.group == "known"
        ]
        return [
            *self.spec.variables(self.excluded),
            *self.spec.offset_nodes,
            *(n for t in known for n in t.factor.nodes),
        ]


def _refuse_options(spec: ModelSpec, given: Mapping[str, Any], others: Mapping[str, Any]) -> None:
    for name in others:
        raise OptionError(f"{name}= is not an option of a prediction. {suggestion(name, [*given, 'unconditional'])}")
    if given["group"] is not None and not spec.random:
        raise OptionError("group= has no meaning for a model without random effects. It belongs to lw.glmm.")
    if given["exclude"] is not None and not spec.has_smooths:
        raise OptionError("exclude= has no meaning for a model without smooths. It belongs to lw.gam.")
    if given["part"] is not None and len(spec.predictors) == 1:
        raise OptionError("part= has no meaning for a model without zero= or dispersion=. Leave it out.")


@dataclass(frozen=True, eq=False)
class Predictions:
    """A target at some rows. Linear predictors go by their places in the family's list."""

    estimates: Estimates
    random: RandomEffects | None
    target: Target
    rows: Rows

    def estimands(self, scale: Literal["response", "link"]) -> Estimands:
        """The part that was asked for. With a zero part, the default on the link scale is the count's."""
        names, has_zero = self.estimates.family.predictors, "zero" in self.estimates.family.predictors
        part = self.target.part or ("mean" if scale == "response" else "count")
        if part == "mean" and has_zero:
            found = self._overall(scale)
        else:
            at = names.index(part) if part in names else 0
            found = self._with_own_variance(self._linear(at, scale), self._membership(at))
        if self.estimates.boundary.unseen is not None:
            known = ~np.isnan(self.estimates.settle(found).values)
            found.estimable = known if found.estimable is None else known & found.estimable
        return found

    def observed(self, at: int = 0) -> Estimands:
        """One linear predictor of a new observation, with none of `unobserved_variances` in its variance."""
        linear = self._linear(at, "link")
        linear.scale = self._scale(at)
        if self.random is None or self.random.modes is None or self.target.group != "known":
            return linear
        return self._with_own_variance(linear, self._membership(at).known())

    def unobserved_variances(self, at: int = 0) -> Numbers:
        """What the effects of a new observation's unknown groups add to a linear predictor."""
        return 0.0 if self.random is None else self.random.variances(self.estimates.params, self._unobserved(at))

    def unobserved_draws(self, rng: np.random.Generator, count: int, at: int = 0) -> Numbers:
        """`count` rows of draws of that. Rows of one group share theirs."""
        if self.random is None:
            return 0.0
        membership = Membership(self._unobserved(at).columns, self._partitions())
        return np.asarray(np.sum(self.random.draws(self.estimates.params, membership, rng, count), axis=0))

    def notes(self) -> dict[str, Any]:
        """Extra columns for a table of predictions. Which there are never depends on the rows' values."""
        target = self.target
        if self.random is None:
            return {}
        if target.group != "known" or not any(target.named):
            return {"group_status": np.full(self.rows.n_rows, target.group)}
        seen = np.array([codes >= 0 for codes in self._all.codes])[list(target.named)]
        statuses = np.array(["new", "partly new", "known" if all(target.named) else "partly typical"])
        marks = {"new_group": ~seen.all(axis=0)} if target.spec.has_smooths else {}
        return marks | {"group_status": statuses[seen.any(axis=0).astype(int) + seen.all(axis=0)]}

    def built_columns(self, at: int) -> dict[str, Floats | Slot]:
        """The columns of the excluded smooths, and those of the random terms for the groups that are meant."""
        built: dict[str, Floats | Slot] = {}
        for term in self.target.spec.predictors[at].penalised:
            if isinstance(term, RandomSmooth) and not self.target.spec.eliminates:
                place = self.target.spec.random.index(term.random)
                built[term.label] = term.slot(self._all.codes[place], self._all.columns[place])
            elif not term.is_coded and term.label in self.target.excluded:
                built[term.label] = np.zeros((self.rows.n_rows, len(term.names)))
        return built

    def _scale(self, at: int) -> Scale:
        family = self.estimates.family
        return _SCALES[family.predictors[at]] if at else Scale.of_mean(family)

    def _linear(self, at: int, scale: Literal["response", "link"], *, averaged: bool = True) -> Estimands:
        """With the known groups' modes or, for the average over groups, the link of that average."""
        spec, answer = self.target.spec, IDENTITY if scale == "link" else self._scale(at)
        x, offset, estimable = spec.predictors[at].encode(self.rows, self.built_columns(at))
        fixed = LinearEstimands(x.after(spec.spans[at].start), offset, answer, estimable)
        if self.random is None:
            return fixed
        if self.target.group == "average" and averaged and answer.link.name != "identity":
            return PopulationMeans(self.random, fixed, self._membership(at))
        return self.random.with_modes(self.estimates.params, fixed, self._membership(at))

    def _overall(self, scale: Literal["response", "link"]) -> Estimands:
        family, places = self.estimates.family, range(len(self.estimates.family.predictors))
        varying = {term.predictor for term in self.target.spec.random} - {1}
        if (
            self.random is not None
            and self.target.group == "average"
            and scale == "response"
            and family.hurdle
            and varying
        ):
            parts = [self._linear(at, scale, averaged=at == 1) for at in places]
            return PopulationHurdleMeans(family, parts, self.random, {at: self._membership(at) for at in varying})
        means = OverallMeans(
            family, [self._linear(at, scale) for at in places], IDENTITY if scale == "link" else EXPONENTIAL
        )
        if self.random is None:
            return means
        slopes = means.slopes(self.estimates.params)[1]
        return self._with_own_variance(
            means, self._membership().scaled([slopes[t.predictor] for t in self.random.terms])
        )

    def _with_own_variance(self, inner: Estimands, membership: Membership) -> Estimands:
        if self.random is None or self.target.group not in ("known", "new"):
            return inner
        if self.random.modes is None and not any(columns.any() for columns in membership.unknown().columns):
            return inner
        return GroupEstimands(self.random, inner, membership, self._partitions)

    @cached_property
    def _all(self) -> Membership:
        target, rows = self.target, self.rows
        terms, unknown = list(zip(target.spec.random, target.named, strict=True)), np.full(rows.n_rows, -1)
        return Membership(
            [np.zeros((t.width, rows.n_rows)) if t.label in target.excluded else t.columns(rows) for t, _ in terms],
            [t.factor.lookup(rows) if named and target.group == "known" else unknown for t, named in terms],
        )

    def _membership(self, at: int | None = None) -> Membership:
        """A factor that new data leave out is at its typical level, unless the target is a new group."""
        target = self.target
        pairs = zip(target.spec.random, target.named, strict=True)
        return self._all.scaled(
            [at in (None, t.predictor) and (named or target.group != "known") for t, named in pairs]
        )

    def _unobserved(self, at: int) -> Membership:
        is_typical = self.target.group == "typical" and not self.target.is_default
        return self._all.unknown().scaled([t.predictor == at and not is_typical for t in self.target.spec.random])

    def _partitions(self) -> list[Ints]:
        """Rows with no label are each in a group of their own."""
        pairs = zip(self.target.spec.random, self.target.named, strict=True)
        return [term.factor.partition(self.rows) if named else np.arange(self.rows.n_rows) for term, named in pairs]


def other_part(options: Mapping[str, Any]) -> str | None:
    """The part that these options ask about, unless it is a mean of the response."""
    part = str(options.get("part")).lower()
    return part if part in _SCALES else None
