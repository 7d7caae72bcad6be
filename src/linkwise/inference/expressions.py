"""Turns a user's function of the parameters, an expression or a Python callable, into an estimand."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.errors import OptionError, suggestion
from linkwise.families.links import Link
from linkwise.formula.tree import Call, Chain, Name, Node, Unary
from linkwise.inference.duals import Dual, evaluate
from linkwise.results.base import FittedModel
from linkwise.results.estimands import IDENTITY, Estimands, LinearEstimands, Scale, SmoothEstimands

_BOUNDING = ("exp", "expm1", "plogis", "expit", "pnorm", "tanh", "atan")


class Parameters:
    """Some of a model's coefficients and auxiliary parameters, by name, as they are reported."""

    def __init__(self, model: FittedModel, names: Sequence[str]) -> None:
        places = {name: place for place, name in enumerate(model.names)}
        self.model = model
        self._places = np.array([places[name] for name in names if name in places], dtype=np.intp)
        self._coefficients = model.coefficients.take(self._places)
        self.auxiliary = [model.auxiliary[name] for name in names if name not in places]
        self.names = sorted(names, key=lambda name: name not in places)

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        values, jacobian = self._coefficients.at(params)
        for one in self.auxiliary:
            value, row = one.at(params)
            values, jacobian = (
                np.append(values, one.scale.answer(value)),
                np.vstack([jacobian, one.scale.slope(value) * row]),
            )
        return values, jacobian

    def determine(self, gradient: Floats) -> bool:
        """Whether the data fix a function with this gradient. A coefficient by itself is as the table reports it."""
        whole = np.zeros(len(self.model.names))
        whole[self._places] = gradient[: len(self._places)]
        coordinates = [design.coordinates for design in self.model.spec.predictors]
        if np.count_nonzero(whole) <= 1:
            return not whole[np.concatenate([part.aliased for part in coordinates])].any()
        parts = np.split(whole, np.cumsum([len(part.aliased) for part in coordinates])[:-1])
        return all(part.estimable(row[None])[0] for part, row in zip(coordinates, parts, strict=True))


def known_names(model: FittedModel) -> Mapping[str, str]:
    """Each way to spell a parameter, and its name."""
    return _spellings((*model.names, *model.auxiliary))


@lru_cache(maxsize=4)
def _spellings(names: tuple[str, ...]) -> Mapping[str, str]:
    spellings = {name.replace("(Intercept)", "Intercept"): name for name in names}
    return {name.replace("`", ""): name for name in names} | spellings | {name: name for name in names}


def expression_estimand(model: FittedModel, node: Node, bounded: bool = True) -> Estimands:
    """With `bounded`, an outer function such as exp() becomes the estimand's scale, so intervals stay in its range."""
    leaves = dict(_leaves(node, known_names(model)))
    if not leaves:
        raise node.error(f"{node.label} has no coefficient in it. {suggestion('', model.names)}")
    if node in leaves and leaves[node] in model.auxiliary:
        return model.auxiliary[leaves[node]]
    parameters = Parameters(model, list(dict.fromkeys(leaves.values())))
    places = {leaf: parameters.names.index(name) for leaf, name in leaves.items()}
    inner, scale = _peeled(node, leaves) if bounded else (node, IDENTITY)
    function = partial(_evaluated, inner, places)
    values, jacobian = parameters.at(model.params)
    found = function(values)
    estimable = np.array([parameters.determine(found.gradient)])
    if found.degree == 1 and not parameters.auxiliary:
        shift = function(np.zeros_like(values)).value
        return LinearEstimands((found.gradient @ jacobian)[None], np.array([shift]), scale, estimable)
    return SmoothEstimands(partial(_chained, parameters, function), 1, scale, estimable)


def callable_estimand(model: FittedModel, function: Callable[[Mapping[str, float]], Any]) -> Estimands:
    spellings = known_names(model)
    everything = Parameters(model, [*model.names, *model.auxiliary])
    values, jacobian = everything.at(model.params)
    probe = _Values(spellings, dict(zip(everything.names, values.tolist(), strict=True)))
    _number(function, probe)
    used = [place for place, name in enumerate(everything.names) if name in probe.read]
    if not used:
        raise OptionError("The function reads no coefficient. It is given a mapping, as in lambda b: b['x'] / b['z'].")
    errors = np.sqrt(((jacobian[used] @ model.covariance) * jacobian[used]).sum(axis=1))
    parameters = Parameters(model, [everything.names[place] for place in used])
    differenced = partial(_differenced, function, probe, parameters.names, np.where(errors > 0, errors, 1.0))
    estimable = np.array([parameters.determine(differenced(values[used]).gradient)])
    return SmoothEstimands(partial(_chained, parameters, differenced), 1, IDENTITY, estimable)


def _leaves(node: Node, spellings: Mapping[str, str]) -> Iterator[tuple[Node, str]]:
    """The parts of the tree that name a parameter: x, `a b`, I(x^2) or a:b."""
    spelt = node.name if isinstance(node, Name) else node.label
    if spelt in spellings:
        yield node, spellings[spelt]
    elif (isinstance(node, Name) and spelt != "pi") or (isinstance(node, Chain) and node.operators[0] == ":"):
        raise node.error(
            f"The model has no coefficient '{spelt}'. {suggestion(spelt, spellings)} Odd names go in backticks."
        )
    else:
        for child in node.children:
            yield from _leaves(child, spellings)


def _evaluated(node: Node, places: Mapping[Node, int], values: Floats) -> Dual:
    units = np.eye(len(values))
    return evaluate(node, {leaf: Dual(values[place], units[place], 1) for leaf, place in places.items()})


def _chained(parameters: Parameters, function: Callable[[Floats], Dual], params: Floats) -> tuple[Floats, Floats]:
    values, jacobian = parameters.at(params)
    found = function(values)
    return np.array([found.value]), (found.gradient @ jacobian)[None]


@dataclass(frozen=True, eq=False)
class _Outer(Link):
    """An increasing function: the whole expression, with `sign` times its argument in place of the `inner` nodes."""

    name = "expression"
    whole: Node
    inner: tuple[Node, ...]
    sign: float

    def _at(self, eta: Floats) -> Dual:
        return evaluate(self.whole, dict.fromkeys(self.inner, Dual(self.sign * eta, self.sign, 1)))

    def inverse(self, eta: Floats) -> Floats:
        # exp(x) / (1 + exp(x)) is inf / inf at its limit.
        values = self._at(eta).value
        return np.asarray(np.where(np.isnan(values), self._at(np.clip(eta, -300, 300)).value, values))

    def derivative(self, eta: Floats) -> Floats:
        return np.asarray(self._at(eta).gradient)

    def forward(self, mu: Floats) -> Floats:
        raise NotImplementedError

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        raise NotImplementedError


def _peeled(node: Node, leaves: Mapping[Node, str]) -> tuple[Node, Scale]:
    """The innermost argument of a bounding function in which the whole expression is monotone."""
    grid = np.sinh(np.linspace(-4, 4, 401))
    for call in node.walk():
        if not (isinstance(call, Call) and call.function in _BOUNDING and len(call.arguments) == 1):
            continue
        copies = tuple(part for part in node.walk() if part.label == call.arguments[0].label)
        if not leaves.keys() <= {part for copy in copies for part in copy.walk()}:
            continue
        curve = _Outer(node, copies, 1.0).inverse(grid)
        slack = 1e-12 * np.abs(curve[1:])
        for sign in (1.0, -1.0):
            if np.isfinite(curve).all() and (sign * np.diff(curve) >= -slack).all() and curve[0] != curve[-1]:
                inner = copies[0] if sign > 0 else Unary(node.source, node.position, "-", copies[0])
                return inner, Scale(_Outer(node, copies, sign))
    return node, IDENTITY


class _Values(Mapping[str, float]):
    """What a callable is given. It notes which parameters are read."""

    def __init__(self, spellings: Mapping[str, str], values: dict[str, float]) -> None:
        self.spellings, self.numbers = spellings, values
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> float:
        if name not in self.spellings:
            raise KeyError(name)
        self.read.add(self.spellings[name])
        return np.float64(self.numbers[self.spellings[name]])

    def __iter__(self) -> Iterator[str]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)


def _number(function: Callable[[Mapping[str, float]], Any], values: _Values) -> float:
    try:
        result = function(values)
    except KeyError as missing:
        name = str(missing.args[0])
        raise OptionError(f"The model has no coefficient '{name}'. {suggestion(name, values.spellings)}") from None
    except OverflowError, ZeroDivisionError:
        return math.nan
    except ValueError:
        # math.log and its kin refuse what NumPy calls nan, and a search may well step there.
        if not values.read:
            raise
        return math.nan
    if np.size(result) != 1 or np.asarray(result).dtype.kind not in "fiu":
        raise OptionError(
            f"The function must return one number, not {result!r}. Give a list or dict of functions for several."
        )
    return float(np.ravel(result)[0])


def _differenced(
    function: Callable[[Mapping[str, float]], Any], probe: _Values, names: Sequence[str], errors: Floats, values: Floats
) -> Dual:
    """Fourth-order central differences, in steps that are small beside each value and its standard error."""

    def at(point: Floats) -> float:
        return _number(
            function, _Values(probe.spellings, probe.numbers | dict(zip(names, point.tolist(), strict=True)))
        )

    steps = 1e-3 * np.clip(np.abs(values), 1e-6 * errors, errors)
    slopes = [8 * (at(values + h) - at(values - h)) - at(values + 2 * h) + at(values - 2 * h) for h in np.diag(steps)]
    return Dual(at(values), np.array(slopes) / (12 * steps), 2)
