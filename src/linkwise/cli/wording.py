"""The library's advice names Python arguments. At the command line it should name options."""

import re

_VALUED = (
    "family|link|weights|frequency|offset|exposure|vcov|cluster|zero|start|theta|power|quadrature|criterion|"
    "method|level|group|trials|at|replicates|seed|alternative"
)
_FLAGS = "firth|hurdle|select|simultaneous|unconditional|exponentiate"
_ARGUMENT = re.compile(rf"""(?<![\w'"`(])(?:({_FLAGS})=(?:True)?|({_VALUED})=(?!=)(?:"(\w+)")?(?=(\S?)))""")
_PHRASES = frozendict(
    {
        "see confint()": "see the intervals",
        "See summary()": "See 'linkwise fit'",
        "with by=": "with --by ",
        "by= must be another": "--by must be another",
        "lw.glmm": "a mixed model",
        "lw.gam": "a GAM",
        "lw.glm": "a GLM",
    }
)


def in_options(message: str) -> str:
    """Only the first line changes. Any others quote the user's formula, with a pointer under it."""
    first, *rest = message.split("\n")
    first = _ARGUMENT.sub(_option, first)
    for phrase, spoken in _PHRASES.items():
        first = first.replace(phrase, spoken)
    return "\n".join([first, *rest])


def _option(found: re.Match[str]) -> str:
    flag, name, word, following = found.groups()
    if flag:
        return f"--{flag}"
    return f"--{name} {word}" if word else f"--{name}{'' if following in ',.:;)' else ' '}"
