"""A fit's intervals and tests for its parameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from linkwise.data.tables import Table
from linkwise.errors import OptionError, choose, explained_methods, suggestion
from linkwise.fitted.estimands import EXPONENTIAL, Estimands
from linkwise.formula.parser import parse
from linkwise.inference.bootstrap import checked_count
from linkwise.inference.coefficients import coefficient_table, tabled
from linkwise.inference.expressions import callable_estimand, expression_estimand, known_names
from linkwise.inference.hypotheses import hypothesis_table
from linkwise.inference.intervals import Request, interval_table, stacked
from linkwise.inference.multiplicity import Adjustment
from linkwise.inference.profile.curve import profile_table
from linkwise.inference.reference import ALTERNATIVES, checked_level
from linkwise.inference.terms import omnibus_table, terms_table
from linkwise.models.computing import computing
from linkwise.models.core import FitCore, as_list

type Function = str | Callable[[Mapping[str, float]], Any]


@explained_methods
class Inferring(FitCore):
    @computing
    def coefficients(self, adjust: str | None = None) -> Any:
        """The coefficients with their Wald tests. `adjust` is "holm", "bonferroni", "bh" or "max-t"."""
        return self._table(coefficient_table(self._model, adjust))

    def confint(
        self,
        terms: str | Sequence[str] | None = None,
        level: float = 0.95,
        method: str | None = None,
        exponentiate: bool = False,
        *,
        adjust: str | None = None,
        replicates: int = 2000,
        seed: int | None = 0,
    ) -> Any:
        """Intervals for the coefficients, or for the coefficients, terms and auxiliary parameters that are named.

        `method` is "profile", "rstar", "wald", "delta" or "bootstrap" (with `replicates` and `seed`). The default is
        the best that is valid. `exponentiate` gives odds or rate ratios. With `adjust`, "max-t" or "bonferroni",
        the coefficients' intervals hold all at once.
        """
        return self._table(self._confint(terms, level, method, exponentiate, adjust, replicates, seed))

    @computing
    def _confint(
        self,
        terms: str | Sequence[str] | None = None,
        level: float = 0.95,
        method: str | None = None,
        exponentiate: bool = False,
        adjust: str | None = None,
        replicates: int = 2000,
        seed: int | None = 0,
    ) -> Table:
        model = self._model
        request = Request.of(model, level, method, replicates, seed)
        names = (
            tabled(model)[0] if terms is None else [name for term in as_list(terms) for name in self._names_of(term)]
        )
        places = {name: place for place, name in enumerate(model.names)}
        coefficients = model.coefficients.take(
            np.array([places[name] for name in names if name in places], dtype=np.intp)
        )
        if exponentiate:
            coefficients.scale = EXPONENTIAL
        critical = Adjustment(model, coefficients, adjust).critical_value(request.level)
        tables = [interval_table(model, coefficients, request, critical)] if coefficients.size or not names else []
        tables += [self._interval(name, request, method) for name in names if name not in places]
        order = np.argsort(np.argsort([name not in places for name in names], kind="stable"))
        return {"term": names} | {heading: column[order] for heading, column in stacked(tables).items()}

    def estimate(
        self,
        expression: Function | Sequence[Function] | Mapping[str, Function],
        level: float = 0.95,
        method: str | None = None,
        *,
        replicates: int = 2000,
        seed: int | None = 0,
    ) -> Any:
        """Any smooth function of the parameters, such as "-Intercept / temp", with its interval.

        Give a string (odd names in backticks), a callable of a name-to-value mapping, or a list or dict of those.
        An interval that the data do not bound has an infinite end.
        """
        return self._table(self._estimate(expression, level, method, replicates, seed))

    @computing
    def _estimate(
        self,
        expression: Any,
        level: float = 0.95,
        method: str | None = None,
        replicates: int = 2000,
        seed: int | None = 0,
    ) -> Table:
        request = Request.of(self._model, level, method, replicates, seed)
        if isinstance(expression, Mapping):
            labels, functions = list(map(str, expression)), list(expression.values())
        else:
            functions = as_list(expression)
            labels = [f if isinstance(f, str) else getattr(f, "__name__", "function").strip("<>") for f in functions]
        if not functions:
            raise OptionError("estimate() needs at least one expression.")
        return {"term": labels} | stacked([self._interval(f, request, method) for f in functions])

    def profile(self, expression: Function, level: float = 0.999, points: int = 61) -> Any:
        """The profile likelihood of a coefficient or a function of them, between its limits at `level`.

        `statistic` is the likelihood-ratio statistic at each `value`, and `wald_statistic` its parabola.
        """
        return self._table(self._profile(expression, level, points))

    @computing
    def _profile(self, expression: Function, level: float = 0.999, points: int = 61) -> Table:
        return profile_table(
            self._model, self._estimand(expression), checked_level(level), checked_count("points", points, 3)
        )

    @computing
    def test(self, hypotheses: str | Sequence[str], method: str | None = None, alternative: str = "two-sided") -> Any:
        """Tests a hypothesis such as "temp = -0.33", or a list of them jointly.

        `method` is "lr", "wald", "score" or "rstar". `alternative` is "two-sided", or says that the left side is
        "less" or "greater" than the right. `statistic` is chi-square or, where there is a `df_resid`, F.
        """
        side = choose("alternative", str(alternative).replace(".", "-").replace("_", "-"), ALTERNATIVES)
        if not (texts := as_list(hypotheses)):
            raise OptionError("test() needs at least one hypothesis.")
        return self._table(hypothesis_table(self._model, texts, method, side))

    @computing
    def anova(self, type: int = 2, method: str | None = None) -> Any:
        """A test of each term, by `method` "lr", "wald" or "score".

        Type 1 adds the terms in order. Type 2 tests each after all that do not contain it. Type 3 tests each after
        all others, averaged equally over the levels of the factors that it interacts with.
        """
        if isinstance(type, FitCore):
            raise OptionError("fit.anova() tests the terms of one fit. To compare fits, use lw.anova(small, big).")
        return self._table(terms_table(self._model, type, method))

    @computing
    def omnibus(self, method: str | None = None) -> Any:
        """The test of the whole model against the intercept alone."""
        return self._table(omnibus_table(self._model, method))

    def _interval(self, function: Function, request: Request, method: str | None) -> Table:
        model, estimand = self._model, self._estimand(function)
        if method is None and isinstance(function, str) and function.strip("` ") in model.auxiliary:
            request = Request(request.level, model.auxiliary_method, request.bootstrap)
        is_estimable = estimand.estimable is None or estimand.estimable.all()
        found = model.settle(estimand)
        if found.irregular is None and np.isnan(found.values).any() and is_estimable:
            shown = f"'{function}'" if isinstance(function, str) else "The function"
            raise OptionError(f"{shown} is undefined at the estimates, as the log of a negative number is. Change it.")
        return interval_table(model, estimand, request)

    def _estimand(self, function: Function) -> Estimands:
        if callable(function):
            return callable_estimand(self._model, function)
        is_name = isinstance(function, str) and function in known_names(self._model)
        return expression_estimand(self._model, parse(f"`{function.replace('`', '')}`" if is_name else function))

    def _names_of(self, term: object) -> list[str]:
        """A parameter's name, or the coefficients of a term of the formula."""
        model, spellings = self._model, known_names(self._model)
        if term in spellings:
            return [spellings[str(term)]]
        for prefix, design in model.designs:
            for place, label in enumerate(design.layout.term_labels):
                if prefix + label == term:
                    return [prefix + design.names[column] for column in np.flatnonzero(design.layout.terms == place)]
        hint = suggestion(str(term), [*model.names, *model.auxiliary])
        raise OptionError(f"The model has no coefficient or parameter '{term}'. {hint}")
