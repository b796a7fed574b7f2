from django.contrib import admin

from .dashboard.site import mount

mount(admin.site)
