"""The work of `linkwise fit`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from linkwise.api.fit import Fit
from linkwise.cli.results import Results, joined, plain
from linkwise.cli.values import read_at
from linkwise.cli.wording import in_options
from linkwise.data.tables import Table
from linkwise.errors import OptionError, choose
from linkwise.inference.hypotheses import TESTS, chosen_test
from linkwise.inference.parameters import shown_intervals
from linkwise.present.document import Lines, grid
from linkwise.present.results import intervals_caption, limit_headings, ratio_name, tests_grid
from linkwise.present.summary import Summary

_METHODS = frozendict(
    {
        "wald": ("wald", "wald"),
        "delta": ("delta", "wald"),
        "integrated": ("integrated", "integrated"),
        "profile": ("profile", "lr"),
        "lr": ("profile", "lr"),
        "score": (None, "score"),
        "rstar": ("rstar", "rstar"),
        "bootstrap": ("bootstrap", None),
    }
)
"""The interval and the test that each --method stands for."""
_LIMITS = ("conf_low", "conf_high")
_FACTS = (
    "nobs",
    "n_dropped",
    "rank",
    "df_resid",
    "deviance",
    "null_deviance",
    "dispersion",
    "loglik",
    "aic",
    "bic",
    "auxiliary",
)


@dataclass
class Analysis:
    fit: Fit
    method: str | None
    level: float
    exponentiate: bool
    estimate: Sequence[str]
    test: Sequence[str]
    joint: bool
    alternative: str
    anova: str | None
    means: Sequence[str]
    contrasts: Sequence[str]
    slopes: Sequence[str]
    at: Sequence[str]
    check: bool
    replicates: int
    seed: int

    def __post_init__(self) -> None:
        self._interval, self._test = (
            (None, None) if self.method is None else _METHODS[choose("method", self.method, _METHODS)]
        )
        self._drawing: dict[str, Any] = {"replicates": self.replicates, "seed": self.seed}
        if self.at and not (self.means or self.contrasts or self.slopes):
            raise OptionError(
                "--at sets values for --means, --contrasts or --slopes. For predictions use 'linkwise predict'."
            )
        if not self.test and (self.joint or self.alternative != "two-sided"):
            raise OptionError("--joint and --alternative need a hypothesis, such as --test 'x = 0'.")

    def results(self) -> Results:
        summary = self.fit.summary()
        results = Results(summary.body(), describe(self.fit), notes=list(summary.notes))
        results.facts |= {name: getattr(self.fit, name) for name in _FACTS} | {"aic_kind": summary.model.aic_kind}
        self._coefficients(results, summary)
        for caption, table in summary.further_tables.items():
            results.add("_".join(caption.partition("(")[0].lower().split()), table)
        self._estimates(results)
        self._tests(results, summary)
        self._effects(results, summary)
        if self.check:
            self._checks(results)
        return results

    def _coefficients(self, results: Results, summary: Summary) -> None:
        found, method = shown_intervals(
            summary.model, None, self.level, self._interval, exponentiate=self.exponentiate, **self._drawing
        )
        results.facts |= {"level": self.level, "method": method, "exponentiated": self.exponentiate}
        table = summary.coefficients | found
        table["likelihood_ratio"] = table.pop("likelihood_ratio")
        name = (ratio_name(summary.model) or "exp(Estimate)") if self.exponentiate else "Estimate"
        shown = {column: found[column] for column in ("term", "estimate", *_LIMITS)}
        if not self.exponentiate:
            shown["std_error"] = found["std_error"]
        block = grid(
            intervals_caption(self.level, method),
            shown,
            {"estimate": name, **limit_headings(self.level)},
            hidden=["std_error"],
        )
        results.add("coefficients", table, *([block] if found["term"] else []))

    def _estimates(self, results: Results) -> None:
        if self.estimate:
            table = plain(self.fit.estimate(list(self.estimate), self.level, self._interval, **self._drawing))
            results.add("estimates", table, grid("Estimates", table, limit_headings(self.level)))

    def _tests(self, results: Results, summary: Summary) -> None:
        if self.test:
            method = chosen_test(summary.model, self._test, TESTS[:-1] if self.joint and len(self.test) > 1 else TESTS)
            sets = [self.test] if self.joint else [[hypothesis] for hypothesis in self.test]
            table = joined([plain(self.fit.test(list(hypotheses), method, self.alternative)) for hypotheses in sets])
            side = "" if self.alternative == "two-sided" else f" against the left side being {self.alternative}"
            results.add("tests", table, tests_grid(f"Tests{side}", table, method))
        if self.anova:
            # r* is for one quantity, and a term may have many.
            method = chosen_test(summary.model, "lr" if self._test == "rstar" else self._test, TESTS[:-1])
            table = plain(self.fit.anova(int(self.anova), method))
            results.add("anova", table, tests_grid(f"Type {self.anova} tests by term", table, method))

    def _effects(self, results: Results, summary: Summary) -> None:
        at = read_at(self.at, summary.model) or None
        shared: dict[str, Any] = {"at": at, "level": self.level, "method": self._interval, **self._drawing}
        found: dict[str, tuple[str, Table]] = {}
        if self.means:
            found["means"] = "Adjusted means", plain(self.fit.means(list(self.means), **shared))
        if self.contrasts:
            kind = (
                {"log": "ratio", "logit": "odds_ratio"}.get(self.fit.family.link.name, "ratio")
                if self.exponentiate
                else "difference"
            )
            caption = f"{kind.replace('_', ' ').capitalize()}s between adjusted means, allowing for their number"
            found["contrasts"] = caption, plain(self.fit.contrasts(list(self.contrasts), kind, **shared))
        if self.slopes:
            found["slopes"] = "Average slopes", joined([plain(self.fit.slopes(name, **shared)) for name in self.slopes])
        for name, (caption, table) in found.items():
            results.add(
                name,
                table,
                grid(
                    caption,
                    table,
                    limit_headings(self.level),
                    verbatim=own_columns(table, summary.model.spec.columns),
                ),
            )

    def _checks(self, results: Results) -> None:
        table = self.fit.check(seed=self.seed).columns
        rows = zip(table["check"], table["verdict"], table["finding"], table["advice"], strict=True)
        lines = [
            in_options(f"{check} ({verdict}): {finding} {advice}".strip()) for check, verdict, finding, advice in rows
        ]
        results.add("checks", table, Lines(["Checks:", *lines], wraps=True))


def describe(fit: Fit) -> dict[str, object]:
    return {"model": fit._model.title, "formula": fit.formula, "family": fit.family.name, "link": fit.family.link.name}


def own_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """The user's columns, which come before the results."""
    names = list(table)
    return [name for name in names[: names.index("estimate")] if name.removesuffix("_data") in columns]
