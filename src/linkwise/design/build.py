"""From formulas and data to a model's specification and its frame."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.frame import Frame
from linkwise.data.sources import Source
from linkwise.design.bars import Bar, read_bars
from linkwise.design.chunk import Chunk, Part
from linkwise.design.conditioning import Reduction, is_sound, reduction_of
from linkwise.design.frame import ModelFrame
from linkwise.design.layout import Layout
from linkwise.design.penalties import PenaltyLayout
from linkwise.design.predictor import Predictor, prefix_of
from linkwise.design.random import RandomTerm
from linkwise.design.responses import ResponseReader
from linkwise.design.roles import Roles, apart
from linkwise.design.sample import Sample, Variables
from linkwise.design.smooths.formula import SmoothCall, as_smooths, read_smooth, variables_of, with_level_terms
from linkwise.design.smooths.learning import check_knots, learn_terms
from linkwise.design.smooths.random_learning import RandomTerms, refuse_repeats
from linkwise.design.smooths.scan import WeightyRows
from linkwise.design.smooths.terms import PenalisedTerm, RandomSmooth
from linkwise.design.spec import ModelSpec
from linkwise.errors import DataError, MethodError, OptionError, listing
from linkwise.families.base import Family
from linkwise.formula.model import Formula
from linkwise.formula.tree import Node
from linkwise.linalg.block import Gram
from linkwise.linalg.threads import blas_for, single_threaded_blas

_OVERWHELMING = 1e14
"""Times the total weight: a penalty under which no penalised column can look aliased."""
_MOST_CODED = 1000
"""Beside smooths, up to this many random effects are columns of the model matrix. More are eliminated."""
_ORDINARY = 1e4
_MOST_SCALED_CELLS = 2**26


@dataclass(frozen=True)
class SmoothOptions:
    knots: Mapping[str, Floats] = frozendict()
    select: bool = False
    sp: Floats | None = None
    needs_columns: bool = False
    """Whether the criterion needs every random effect as a column, as GCV does."""


_DEFAULTS = SmoothOptions()


class _Written(NamedTuple):
    """The smooths and the random terms of one formula."""

    calls: list[SmoothCall]
    bars: list[Bar]


class _Learnt(NamedTuple):
    penalised: list[PenalisedTerm]
    random: list[RandomTerm]


def model_frame(
    formulas: Sequence[Formula], source: Source, roles: Roles, family: Family, options: SmoothOptions = _DEFAULTS
) -> ModelFrame:
    """There is a formula for each of the family's predictors. offset= and exposure= belong to the mean's."""
    response = formulas[0].response
    assert response is not None
    if roles.exposure is not None and family.link.name not in ("log", "cloglog"):
        raise OptionError(
            f"exposure= adds log(exposure) to the linear predictor, which scales the mean only under a log link, "
            f'not the {family.link} link. Use link="log", or give offset= yourself.'
        )
    free = [response, *(node for formula in formulas for node in (*formula.variables, *formula.offsets))]
    is_plain = options is _DEFAULTS and not any(formula.smooths or formula.bars for formula in formulas)
    written = [] if is_plain else _read(formulas)
    also = _variables(written)
    if any(bars for _, bars in written) and not any(calls for calls, _ in written):
        source = _in_memory(source, [*free, *also.free, *also.factors, *roles.numeric])
    sample = Sample(source, Variables([*free, *also.free], also.factors), roles)
    reader = ResponseReader.learn(response, family, sample)
    learnt, eliminates, heaviest = [_Learnt([], [])] * len(formulas), False, 0.0
    if not is_plain:
        rows = WeightyRows(sample, reader)
        formulas = [with_level_terms(one, *own, sample) for one, own in zip(formulas, written, strict=True)]
        with single_threaded_blas():
            learnt = _learn(written, rows, options, any(formula.smooths for formula in formulas))
        eliminates = _eliminates(learnt, sample, options)
        heaviest = _OVERWHELMING * (sample.n_rows if roles.weights is None and roles.frequency is None else rows.mass())
    each = enumerate(zip(family.predictors, formulas, learnt, strict=True))
    predictors = tuple(_predictor(at, *parts, sample, eliminates) for at, parts in each)
    described = sample.learnt, sample.levels, sample.columns, sample.source.library
    spec = ModelSpec(family, predictors, reader, *described, eliminates)
    if len(predictors) > 1 and (twins := [name for name, count in Counter(spec.names).items() if count > 1]):
        raise DataError(f"Two parts of the model would have a coefficient called {listing(twins)}. Rename that column.")
    with blas_for(len(spec.names), sample.n_rows):
        frame = _conditioned(ModelFrame(spec, sample), heaviest)
    if spec.has_smooths:
        _check_size(frame)
        return frame
    return _unitless(frame) if eliminates or len(predictors) > 1 else frame


def _in_memory(source: Source, nodes: Sequence[Node]) -> Frame:
    """A wide file may still be small in the columns that the model reads."""
    if not isinstance(source, Frame):
        read = {name.name for node in nodes for name in node.names}
        source = source.narrowed([name for name in source.names if name in read])
    if not isinstance(source, Frame):
        raise MethodError(
            "A mixed model needs every row in memory, and cannot fit streamed or distributed data. "
            "Collect the columns that the model uses into a table first."
        )
    return source


def _read(formulas: Sequence[Formula]) -> list[_Written]:
    written = [_Written(list(map(read_smooth, formula.smooths)), read_bars(formula)) for formula in formulas]
    groups = {node.label for node in _variables(written).factors}
    for calls, _ in written:
        # In s(a, b, bs = "re"), a variable that is a grouping elsewhere is one too.
        for at, call in enumerate(calls):
            if call.is_random and not call.groups:
                calls[at] = replace(call, groups=tuple(node for node in call.covariates if node.label in groups))
    numbers = {node.label for node in (*(n for one in formulas for n in one.variables), *_variables(written).free)}

    def kept_apart(nodes: Sequence[Node], groups: Sequence[Node]) -> tuple[Node, ...]:
        """In year + (1 | year), the trend stays a number."""
        return tuple(apart(node) if node in groups and node.label in numbers else node for node in nodes)

    for calls, bars in written:
        bars[:] = [bar._replace(groups=kept_apart(bar.groups, bar.groups)) for bar in bars]
        for at, call in enumerate(calls):
            covariates = kept_apart(call.covariates, call.groups)
            groups_of = tuple(new for new, old in zip(covariates, call.covariates, strict=True) if old in call.groups)
            calls[at] = replace(call, covariates=covariates, groups=groups_of)
    return written


def _variables(written: Sequence[_Written]) -> Variables:
    if not written:
        return Variables()
    free, factors = variables_of([call for calls, _ in written for call in calls])
    bars = [bar for _, bars in written for bar in bars]
    slopes, groups = [n for bar in bars for n in bar.effects.variables], [n for bar in bars for n in bar.groups]
    return Variables(*(list({n.label: n for n in nodes}.values()) for nodes in ([*free, *slopes], [*factors, *groups])))


def _learn(written: Sequence[_Written], rows: WeightyRows, options: SmoothOptions, has_smooths: bool) -> list[_Learnt]:
    check_knots(options.knots, [call for calls, _ in written for call in calls])
    terms, learnt = RandomTerms(rows), []
    for calls, bars in written:
        smooths = [as_smooths(bar, rows.sample) if has_smooths else [] for bar in bars]
        calls = [*calls, *(call for own in smooths for call in own)]
        penalised = learn_terms(calls, rows, terms, options.knots, options.select)
        random = [term.random for term in penalised if isinstance(term, RandomSmooth)]
        random += [terms.of_bar(bar) for bar, own in zip(bars, smooths, strict=True) if not own]
        refuse_repeats(random)
        learnt.append(_Learnt(penalised, random))
    if options.sp is not None:
        _fix_weights(learnt, options.sp)
    return learnt


def _fix_weights(learnt: Sequence[_Learnt], sp: Floats) -> None:
    """As in mgcv, the formula's values go before those of sp=."""
    names = [name for terms, _ in learnt for term in terms for name in term.penalty_names]
    if sp.shape != (len(names),) or np.isposinf(sp).any():
        raise OptionError(
            f"sp= must have one finite number for each penalty ({listing(names) or 'there are none'}), "
            "or -1 for one to be estimated."
        )
    values = iter(sp.tolist())
    for terms, _ in learnt:
        for at, term in enumerate(terms):
            pairs = zip(term.given, values, strict=False)
            terms[at] = replace(term, given=tuple(new if old is None and new >= 0 else old for old, new in pairs))


def _eliminates(learnt: Sequence[_Learnt], sample: Sample, options: SmoothOptions) -> bool:
    coded = [term for terms, _ in learnt for term in terms if isinstance(term, RandomSmooth)]
    others = [term for _, terms in learnt for term in terms if all(term is not one.random for one in coded)]
    is_fixed = any(value is not None for term in coded for value in term.given)
    if not others:
        is_possible = sample.in_memory and not (is_fixed or options.needs_columns)
        return is_possible and sum(len(term.names) for term in coded) > _MOST_CODED
    if not sample.in_memory:
        raise MethodError(
            f"The random term {others[0].label} needs every row in memory, and these data are streamed or distributed. "
            "Collect the columns that the model uses into a table first."
        )
    if is_fixed or options.needs_columns:
        raise MethodError(
            f"The covariance of {others[0].label} is estimated by likelihood, with those of all the random terms. "
            'Use method="REML" or "ML", and fix no sp of a random term.'
        )
    return True


def _predictor(place: int, name: str, formula: Formula, learnt: _Learnt, sample: Sample, eliminates: bool) -> Predictor:
    roles, prefix = sample.roles, prefix_of(name)
    layout = Layout(formula, sample, [term for term in learnt.penalised if not (eliminates and term.is_coded)])
    reduction = Reduction.none(len(layout.names))
    if not place:
        offsets = formula.offsets if roles.offset is None else (*formula.offsets, roles.offset)
        return Predictor(
            name, formula, layout, reduction, offsets, roles.exposure, tuple(learnt.penalised), tuple(learnt.random)
        )
    random = {term: replace(term, label=prefix + term.label, predictor=place, prefix=prefix) for term in learnt.random}
    renamed = (replace(term, label=prefix + term.label) for term in learnt.penalised)
    penalised = (
        replace(term, random=random[term.random]) if isinstance(term, RandomSmooth) else term for term in renamed
    )
    return Predictor(name, formula, layout, reduction, formula.offsets, None, tuple(penalised), tuple(random.values()))


def _conditioned(frame: ModelFrame, heaviest: float) -> ModelFrame:
    """Without aliased columns, and with nearly collinear ones replaced by what is new in them."""
    spec, reductions = frame.spec, []
    grams = (frame.preview or frame.chunks).total(_grams)
    for at, (predictor, sums) in enumerate(zip(spec.predictors, grams, strict=True)):
        layout, gram, penalty = predictor.layout, sums.operator(), None
        if predictor.penalised:
            penalty = np.diag(PenaltyLayout([predictor]).penalised * heaviest)
        if not layout.is_noisy and is_sound(gram if penalty is None else gram + penalty):
            reductions.append(predictor.reduction)
            continue
        if not (is_finite := np.isfinite(gram.diagonal()[layout.places])).all():
            raise DataError(
                f"{layout.names[is_finite.argmin()]} has values too large or too small to compute with. Rescale it."
            )
        chunks = frame.chunks.transformed(partial(Chunk.alone, predictor=at)) if at else frame.chunks
        reductions.append(reduction_of(chunks, layout, penalty))
    if all(reduction.changes_nothing for reduction in reductions):
        return frame
    predictors = tuple(replace(one, reduction=own) for one, own in zip(spec.predictors, reductions, strict=True))
    return frame.changed(replace(spec, predictors=predictors), frame.chunks.transformed(partial(_reduced, reductions)))


def _grams(chunk: Chunk) -> tuple[Gram, ...]:
    return tuple(part.x.gram(chunk.response.mass) for part in chunk.parts)


def _reduced(reductions: Sequence[Reduction], chunk: Chunk) -> Chunk:
    return chunk.with_parts(
        [Part(own.block(x), offset) for own, (x, offset) in zip(reductions, chunk.parts, strict=True)]
    )


def _unitless(frame: ModelFrame) -> ModelFrame:
    """Takes the response's units out of the mean's coefficients, which are fitted beside unitless parameters.

    Scaled columns are dense, so this is only for a response of extreme size, whose curvature would pass for none.
    """
    rank = frame.spec.mean.rank
    if frame.spec.family.link.name != "identity" or frame.n_rows * rank > _MOST_SCALED_CELLS:
        return frame
    spread = max(frame.chunks.map(_spread))
    if not 0 < spread < math.inf or 1 / _ORDINARY < spread < _ORDINARY:
        return frame
    none, scaling = Reduction.none(rank), np.eye(rank) * 2.0 ** round(math.log2(spread))
    return frame.reduced(Reduction(np.zeros(rank, dtype=bool), scaling, np.arange(rank), none.null, none.aliased))


def _spread(chunk: Chunk) -> float:
    return float(chunk.response.y.std())


def _check_size(frame: ModelFrame) -> None:
    spec, penalties = frame.spec, frame.spec.penalties
    smooths = [term for term in penalties.terms if not term.is_coded]
    count = spec.rank - sum(len(placed.term.names) for placed in penalties.placed if placed.term.is_coded)
    if smooths and (count > frame.n_observations or spec.rank - penalties.penalised.sum() >= frame.n_observations):
        widest = max(smooths, key=lambda term: len(term.names))
        raise DataError(
            f"The model has {count} coefficients, too many for {frame.n_observations:.10g} rows. "
            f"Lower k in {widest.label}, which has {len(widest.names)} of them, or drop a term."
        )
    for term in spec.random:
        if term.factor.size >= frame.n_observations and spec.family.estimates_dispersion and not term.variables:
            raise DataError(
                f"'{term.group}' has a level for every row, so {term.label} cannot be told from the residual. "
                "Remove the term."
            )
