from django_async_background.asgi import with_background

from . import asgi

application = with_background(asgi.application)
