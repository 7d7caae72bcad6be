"""The designs of the two parts of a model with a zero part, over the same rows."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np

from linkwise.data.sources import Source, index_names
from linkwise.design.chunk import Chunk
from linkwise.design.conditioning import Reduction
from linkwise.design.design import Design, Encoder, survey
from linkwise.design.roles import Roles
from linkwise.design.rows import Rows
from linkwise.design.sample import Variables
from linkwise.errors import OptionError
from linkwise.families.base import Family
from linkwise.fitting.joint.zero_rows import ZeroChunk
from linkwise.formula.model import Formula, read_formula

_FAMILIES = ("poisson", "negative_binomial", "generalized_poisson")


def zero_designs(formula: Formula, zero: object, source: Source, roles: Roles, family: Family) -> tuple[Design, Design]:
    """The chunks of the first are `ZeroChunk`s. offset= and exposure= belong to the count part alone."""
    if family.name not in _FAMILIES:
        raise OptionError(
            f"zero= is for counts with a likelihood, not the {family.name} family. Use one of: {', '.join(_FAMILIES)}."
        )
    if family.link.name != "log":
        raise OptionError(f"zero= needs the log link for the counts, not the {family.link} link. Leave link= out.")
    second = _zero_formula(formula, zero, source)
    sample = survey(formula, source, roles, Variables([*second.variables, *second.offsets]))
    unshifted = copy.copy(sample)
    unshifted.roles = replace(roles, offset=None, exposure=None)
    count, zeros = Design(formula, sample, family), Design(second, unshifted, family)
    count.chunks = sample.keep(partial(_paired, count.encoder, count.reduction, zeros.encoder, zeros.reduction))
    vars(count).pop("preview", None)
    return count, zeros


def _zero_formula(formula: Formula, text: object, source: Source) -> Formula:
    if not isinstance(text, str):
        raise OptionError(f'zero={text!r} must be a formula with nothing on its left, such as "~ 1" or "~ x".')
    if text.replace(" ", "") == "~.":
        return replace(formula, text=text, offsets=())
    assert formula.response is not None
    response = {name.name for name in formula.response.names}
    zero = read_formula(text, source.names, taken=response | index_names(source), one_sided=True)
    for node in (*zero.smooths, *zero.bars):
        raise node.error("The zero part takes no smooths or random effects. Use a spline, ns(x, df), or a factor.")
    for node in zero.variables:
        if node.label == formula.response.label:
            raise node.error("The response cannot be a predictor of its own zeros. Remove it.")
    return replace(zero, response=formula.response)


def _paired(count: Encoder, reduction: Reduction, zero: Encoder, zero_reduction: Reduction, rows: Rows) -> list[Chunk]:
    chunks: list[Chunk] = []
    for part in count.parts(rows):
        first = reduction.chunk(count.weighty_chunk(part))
        if (first.response.y != np.floor(first.response.y)).any():
            y = part.number(count.reader.node)
            part.refuse(
                y != np.floor(y),
                count.reader.node,
                y,
                "With zero= the response must be a whole number. For a rate, give the count and exposure=.",
            )
        if first.x.n_rows:
            chunks.append(ZeroChunk.of(first, zero_reduction.chunk(zero.weighty_chunk(part))))
    return chunks
