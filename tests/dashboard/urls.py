from django.contrib import admin
from django.urls import path

from django_async_background.dashboard.site import mount


class StrictSite(admin.AdminSite):
    """Allows no inline script or style, and nothing from another host."""

    def admin_view(self, view, cacheable=False):
        inner = super().admin_view(view, cacheable)

        def with_policy(request, *args, **kwargs):
            response = inner(request, *args, **kwargs)
            response["Content-Security-Policy"] = "default-src 'self'"
            return response

        return with_policy


operations = StrictSite(name="operations")
mount(operations)

urlpatterns = [path("admin/", admin.site.urls), path("operations/", operations.urls)]
