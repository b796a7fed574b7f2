"""Masking what a running job has received, often enough for each report of its progress."""

from collections.abc import Mapping
from typing import NamedTuple

from ..core import payload
from ..core.current_job import Run
from .masker import Masker


class _Known(NamedTuple):
    texts: Mapping[str, str]  # the JSON of each result or message, by name
    secrets: Mapping[str, set[str]]  # by the same names
    masker: Masker


_NOTHING = _Known({}, {}, Masker())


def hide_received(run: Run, text: str) -> str:
    """Return the text without the secrets in the results and messages that the job has been given."""
    if not (run.received and text):
        return text
    # The job's threads share this value, so it is replaced and never changed.
    known: _Known = run.received_secrets or _NOTHING
    if known.texts != run.received:
        known = run.received_secrets = _updated(known, run.received.copy())
    return known.masker.known(text)


def _updated(known: _Known, texts: Mapping[str, str]) -> _Known:
    """Only the new values are searched, since an earlier value may be large."""
    secrets = {
        name: known.secrets[name] if known.texts.get(name) == text else Masker([(name, payload.decode(text))]).secrets
        for name, text in texts.items()
    }
    every_secret = set().union(*secrets.values())
    masker = known.masker if every_secret == known.masker.secrets else Masker([("secret", list(every_secret))])
    return _Known(texts, secrets, masker)
