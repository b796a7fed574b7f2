"""What unquoted text means in a jobs file."""

import re

from .declarations import Ambiguous

_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,30})")
_FRACTION = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,30})?\.[0-9]{1,30}")
_AMBIGUOUS = re.compile(
    r"yes|no|on|off|[-+]?(?:[0-9][0-9_]*(?:\.[0-9_]*)?(?:e[-+]?[0-9]+)?|0x[0-9a-f_]+|0[ob][0-7_]+|\.inf|\.nan)"
)


def plain_value(text: str) -> object:
    """Return what this text means without quotes."""
    lower = text.lower()
    if lower in _CONSTANTS:
        return _CONSTANTS[lower]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FRACTION.fullmatch(text):
        return float(text)
    return Ambiguous(text) if _AMBIGUOUS.fullmatch(lower) else text
