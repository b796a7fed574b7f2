"""A message as a job's arguments, and back. It keeps its fields, since some backends read them and no MIME."""

from base64 import b64decode, b64encode
from email import message_from_bytes, policy
from email.message import Message, MIMEPart
from email.mime.base import MIMEBase
from typing import Any

from django.core.mail import EmailMessage, EmailMultiAlternatives

from ..names import MAIL_CONTENT

_ADDRESS_LISTS = ("to", "cc", "bcc", "reply_to")
_STYLES = ("content_subtype", "encoding", "mixed_subtype", "alternative_subtype")
_FIELDS = {*_ADDRESS_LISTS, "subject", "from_email", "body", "alternatives", "attachments", "extra_headers"}
_NOT_CARRIED = {"connection", "_connection"}


class CannotCarry(Exception):
    """A job could not build the same message again."""


class _ParsedMIMEBase(MIMEBase):
    """Django 5.2 accepts only a MIMEBase as a ready-made attachment, and a parser cannot make one."""

    def __init__(self, policy: Any = policy.compat32) -> None:
        Message.__init__(self, policy)


def to_arguments(message: EmailMessage) -> dict[str, Any]:
    """The keyword arguments of `send`. Raises CannotCarry, or Django's error for an invalid header."""
    built = message.message()
    if method := _replaced_method(type(message)):
        raise CannotCarry(f"{type(message).__name__} has its own {method}()")
    # Other libraries add attributes, such as a provider's tags.
    attributes = {name: value for name, value in vars(message).items() if name not in _FIELDS | _NOT_CARRIED}
    attributes |= {name: getattr(message, name) for name in _STYLES if hasattr(message, name)}
    addresses = {name: list(map(str, values)) for name in _ADDRESS_LISTS if (values := getattr(message, name))}
    return {
        "subject": str(message.subject),
        "addresses": {"from_email": str(message.from_email), **addresses},
        MAIL_CONTENT: {
            "body": _pack(message.body),
            "alternatives": [[_pack(content), kind] for content, kind in getattr(message, "alternatives", ())],
            "attachments": [_pack_attachment(each) for each in message.attachments],
            "headers": {name: str(value) for name, value in message.extra_headers.items()},
            "identity": {name: str(built[name]) for name in ("Date", "Message-ID")},
            "attributes": attributes,
        },
    }


def from_arguments(subject: str, addresses: dict[str, Any], content: dict[str, Any]) -> EmailMessage:
    """The message that `to_arguments` was given."""
    message = EmailMultiAlternatives(subject, _unpack(content["body"]), headers=dict(content["headers"]), **addresses)
    for packed, kind in content["alternatives"]:
        message.attach_alternative(_unpack(packed), kind)
    for packed, *name_and_kind in content["attachments"]:
        if name_and_kind:
            message.attach(name_and_kind[0], _unpack(packed), name_and_kind[1])
        else:
            message.attachments.append(_unpack(packed))
    vars(message).update(content["attributes"])
    return message


def _replaced_method(kind: type) -> str | None:
    """A method by which a subclass may build another message than Django does."""
    for base in kind.__mro__:
        if base not in EmailMultiAlternatives.__mro__:
            for name in vars(base):
                if name != "send" and not name.startswith("__") and callable(getattr(EmailMultiAlternatives, name, 0)):
                    return name
    return None


def _pack_attachment(attachment: Any) -> list[Any]:
    if isinstance(attachment, Message):
        return [_pack(attachment)]
    name, content, kind = attachment
    return [_pack(content), name and str(name), kind]


def _pack(content: Any) -> str | dict[str, str]:
    """Text stays text. Anything else becomes base64, under the name of its kind."""
    if isinstance(content, EmailMessage):
        content = content.message()
    if isinstance(content, Message):
        return {"part" if isinstance(content, MIMEPart) else "legacy_part": b64encode(content.as_bytes()).decode()}
    if isinstance(content, bytes | bytearray | memoryview):
        return {"bytes": b64encode(content).decode()}
    return str(content)


def _unpack(packed: str | dict[str, str]) -> Any:
    if isinstance(packed, str):
        return packed
    [(kind, encoded)] = packed.items()
    data = b64decode(encoded)
    if kind == "part":
        return message_from_bytes(data, policy=policy.default)
    return message_from_bytes(data, _ParsedMIMEBase) if kind == "legacy_part" else data
