"""The errors that a user can cause. Each message names the cause and the remedy."""

from collections.abc import Iterable


class LinkwiseError(ValueError):
    """Base of every error that linkwise raises on purpose."""


class FormulaError(LinkwiseError):
    """A formula or expression cannot be read, or asks for something that does not exist."""


class DataError(LinkwiseError):
    """The data cannot be read, or do not suit the model."""


class OptionError(LinkwiseError):
    """An argument has a value that is not offered."""


class LimitError(LinkwiseError):
    """The input is past a stated limit of size or nesting."""


class ConvergenceError(LinkwiseError):
    """An optimisation did not reach its optimum."""


class MethodError(LinkwiseError):
    """The method asked for is not valid for this model."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the first few."""
    import difflib

    names = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in reversed(names)}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {listing(names)}." if names else ""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names joined by commas, cut short when there are many."""
    items = [str(name) for name in names]
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def choose(argument: str, value: object, choices: Iterable[str]) -> str:
    """The choice that `value` spells, in any letter case."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if isinstance(value, str) and value.casefold() in by_folded:
        return by_folded[value.casefold()]
    raise OptionError(f"{argument}={value!r} is not offered. Choose from: {listing(by_folded.values(), 30)}.")
