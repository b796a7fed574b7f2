"""The names that several integrations share."""

MESSAGING_SYSTEM = "django_async_background"  # the value of `messaging.system` in a span
MAIL_CONTENT = "secret_content"  # the parameter of `mail.send` that holds the message's body
