from django.contrib import admin
from django.urls import path
from shop import views

urlpatterns = [
    path("", views.storefront, name="storefront"),
    path("orders/", views.place_order, name="place_order"),
    path("imports/", views.start_import, name="start_import"),
    path("imports/<job_id>/", views.import_status, name="import_status"),
    path("admin/", admin.site.urls),
]
