"""The library's advice names Python arguments. At the command line it should name options."""

import re

_VALUED = "family|link|weights|frequency|offset|exposure|vcov|cluster|zero|start|quadrature|criterion|by|method|level|group|trials|at"
_FLAGS = "firth|hurdle|select|simultaneous|unconditional|exponentiate|prediction"
_ARGUMENT = re.compile(rf"""(?<![\w'"`(])(?:({_FLAGS})=(?:True)?|({_VALUED})=(?!=)(?:"(\w+)")?(?=(\S?)))""")


def in_options(message: str) -> str:
    return _ARGUMENT.sub(_option, message).replace("see confint()", "see the intervals")


def _option(found: re.Match[str]) -> str:
    flag, name, word, following = found.groups()
    if flag:
        return f"--{flag}"
    return f"--{name} {word}" if word else f"--{name}{'' if following in ',.:;)' else ' '}"
