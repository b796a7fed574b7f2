from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.urls import path

from .. import adapters
from .models import Order

adapter = adapters.current()


def show_order(request: HttpRequest) -> JsonResponse:
    order = Order.objects.get()
    return JsonResponse({"id": order.pk, "total": order.total})


def show_order_and_enqueue(request: HttpRequest) -> JsonResponse:
    adapter.enqueue(adapter.noop)
    return show_order(request)


urlpatterns = [path("plain", show_order), path("enqueue", show_order_and_enqueue)]

if settings.TRIAL["admin"]:
    from django.contrib import admin

    urlpatterns.append(path("admin/", admin.site.urls))
