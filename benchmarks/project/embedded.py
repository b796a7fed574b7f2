from django.core.asgi import get_asgi_application
from django_async_background.asgi import with_background

application = with_background(get_asgi_application())
