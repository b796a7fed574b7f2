import os

from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler
from django.core.asgi import get_asgi_application

from django_async_background.asgi import with_background

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

application = with_background(ASGIStaticFilesHandler(get_asgi_application()))
