"""The errors that a user can cause. Each message names the cause and the remedy."""

from collections.abc import Callable, Iterable, Mapping, Sized
from functools import wraps
from typing import Any, cast
lazy import difflib
lazy import inspect
lazy from annotationlib import Format

# The arguments that people bring from R and statsmodels.
_OUR_NAMES = frozendict(
    {
        "newdata": ("new",),
        "exog": ("new",),
        "data": ("new",),
        "type": ("scale", "kind"),
        "typ": ("type",),
        "test": ("method",),
        "parm": ("terms",),
        "specs": ("by",),
        "nsim": ("n", "replicates"),
        "random_state": ("seed",),
        "conf_level": ("level",),
        "cov_type": ("vcov",),
        "var_weights": ("weights",),
        "freq_weights": ("frequency",),
        "start_params": ("start",),
        "ziformula": ("zero",),
        "nAGQ": ("quadrature",),
    }
)
_ADVICE = frozendict(
    {
        "alpha": "Where there is an interval, level=0.95 stands for alpha=0.05.",
        "interval": "predict() gives confidence intervals, and predict_interval() those for new observations.",
        "subset": "Filter the data first.",
        **dict.fromkeys(("se", "se_fit"), "predict() always gives the column std_error."),
        **dict.fromkeys(("na_action", "missing"), "Rows with missing values are always left out of a fit."),
        **dict.fromkeys(("groups", "random"), "Write (1 | group) in a formula for lw.glmm, or use cluster=."),
        "re_form": 'In a mixed model, group="typical" leaves out the random effects.',
    }
)


class LinkwiseError(ValueError):
    """Base of every error that linkwise raises on purpose."""

    def __str__(self) -> str:
        # Messages quote users' text. Their own later lines, which point into a formula, are indented.
        return "\n  ".join(map(printable, super().__str__().split("\n  ")))


class FormulaError(LinkwiseError):
    """A formula or expression cannot be read, or asks for something that does not exist."""


class DataError(LinkwiseError):
    """The data cannot be read, or do not suit the model."""


class OptionError(LinkwiseError):
    """An argument has a value that is not offered."""


class CallError(OptionError, TypeError):
    """The arguments do not fit the function, which to Python is a TypeError."""


class LimitError(LinkwiseError):
    """The input is past a stated limit of size or nesting."""


class ConvergenceError(LinkwiseError):
    """An optimisation did not reach its optimum."""


class MethodError(LinkwiseError):
    """The method asked for is not valid for this model."""


class NotApplicableError(MethodError, AttributeError):
    """The model lacks the part that was asked about. As an AttributeError, it lets hasattr() and inspection work."""


def printable(text: str) -> str:
    """With control characters spelt out, so that a label can neither break a line nor steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() or letter in "\u00a0\u200c\u200d" else letter.encode("unicode_escape").decode()
        for letter in text
    )


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the first few."""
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


def explained[Function: Callable[..., Any]](function: Function) -> Function:
    """Answers a mistaken call with the argument to use. The signature is looked at only after a failure."""
    flags = _flags(function)

    @wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        for name in flags:
            if isinstance(options.get(name), Sized):  # "no" and "FALSE" would count as true
                raise OptionError(f"{name}= must be True or False, not a {type(options[name]).__name__}.")
        try:
            return function(*arguments, **options)
        except TypeError, OptionError:
            if mistake := _mistake(function, arguments, options):
                raise CallError(mistake) from None
            raise

    return cast(Function, run)


def _flags(function: Callable[..., Any]) -> list[str]:
    """The arguments that default to True or False. Reading the annotations would load every lazy import."""
    plain = inspect.unwrap(function)
    positional = plain.__code__.co_varnames[: plain.__code__.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(plain.__defaults__ or ()), strict=False))
    return [name for name, value in (defaults | (plain.__kwdefaults__ or {})).items() if isinstance(value, bool)]


def _mistake(function: Callable[..., Any], arguments: tuple[Any, ...], options: Mapping[str, Any]) -> str:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    offered = [name for name in signature.parameters if name not in ("self", "options")]
    for name in options:
        key = name.replace(".", "_")
        ours = [f"Use {own}=." for own in _OUR_NAMES.get(key, ()) if own in offered]
        advice = ours[0] if ours else _ADVICE.get(key)
        if name not in offered and (advice or "options" not in signature.parameters):
            return f"{function.__name__}() has no argument '{name}'. {advice or suggestion(name, offered)}".rstrip()
    try:
        signature.bind(*arguments, **options)
    except TypeError as error:
        return f"{function.__name__}({', '.join(offered)}): {error}."
    return ""


def as_list(value: Any) -> list[Any]:
    """An argument that is one item, several or none."""
    return (
        [] if value is None else list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    )
