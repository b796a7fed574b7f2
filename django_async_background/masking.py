"""Arguments and results as they may be shown, with the values of secret-looking names hidden."""

import re
from typing import Any

from . import payload
from .config.settings import get_settings
from .jobs import Job
from .policy import Spec

MASK = "********"

# Anywhere in a name, whatever its case and punctuation.
_PARTS = (
    "accesskey", "apikey", "authorization", "cookie", "credential", "cardnumber", "creditcard", "passphrase", "passwd",
    "password", "privatekey", "secret", "sessionid", "signature", "token",
)  # fmt: skip
# Only as a whole word, or `author` and `keyword` would be hidden too.
_WORDS = frozenset(
    {"auth", "bearer", "cvc", "cvv", "dsn", "jwt", "key", "keys", "otp", "pass", "pin", "pw", "pwd", "ssn"}
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PUNCTUATION = re.compile(r"[\W_]+")
_URL_PASSWORD = re.compile(r"(://[^/:@\s]{0,200}:)[^/@\s]{1,200}(?=@)")
_ASSIGNMENT = re.compile(r"(?:^|(?<=[?&]))([\w.-]{1,100})=([^&]*)")  # --token=x, and a URL's query


def masked_arguments(job: Job) -> list[tuple[str, Any]]:
    """Each argument's name and value. Those that a `*rest` takes come as one list; a nameless one has its position."""
    if job.payload is None:
        raise ValueError("A job from a list has no arguments. Read it with control.job(id).")
    args, kwargs = payload.decode(job.payload)
    pairs = []
    params = Spec.decode(job.spec).params
    for index, value in enumerate(args):
        name = params[index] if index < len(params) else str(index + 1)
        if name.startswith("*"):
            pairs.append((name, args[index:]))
            break
        pairs.append((name, value))
    return [(name, _under(name, value)) for name, value in [*pairs, *kwargs.items()]]


def masked(value: Any) -> Any:
    """A copy of a decoded JSON value."""
    if isinstance(value, dict):
        return {name: _under(name, each) for name, each in value.items()}
    if isinstance(value, list):
        is_pair = len(value) == 2  # such as an HTTP header
        return [
            MASK if _names_the_next(before, is_pair) else masked(each)
            for before, each in zip([None, *value], value, strict=False)
        ]
    if isinstance(value, str):
        text = _URL_PASSWORD.sub(rf"\1{MASK}", value)
        return _ASSIGNMENT.sub(lambda match: f"{match[1]}={MASK}" if is_secret(match[1]) else match[0], text)
    return value


def is_secret(name: str) -> bool:
    squeezed = _squeeze(name)
    parts = (*_PARTS, *filter(None, map(_squeeze, get_settings().secret_names)))
    return any(part in squeezed for part in parts) or any(word.lower() in _WORDS for word in _WORD.findall(name))


def _under(name: str, value: Any) -> Any:
    return MASK if is_secret(name) else masked(value)


def _names_the_next(item: Any, is_pair: bool) -> bool:
    return isinstance(item, str) and (is_pair or item.startswith("--")) and "=" not in item and is_secret(item)


def _squeeze(name: str) -> str:
    return _PUNCTUATION.sub("", name).casefold()
