from django.db import transaction
from django.forms import modelform_factory
from django.http import Http404
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from django_async_background import control, enqueue_many

from . import tasks
from .models import Order

SUPPLIERS = ["porcelain", "cast iron", "glass"]

OrderForm = modelform_factory(Order, fields=["product", "email"])


def storefront(request, form=None):
    form = form or OrderForm(initial={"email": "customer@example.com"})
    orders = Order.objects.select_related("product").order_by("-pk")[:10]
    return render(request, "shop/storefront.html", {"form": form, "orders": orders})


@require_POST
@transaction.atomic
def place_order(request):
    form = OrderForm(request.POST)
    if not form.is_valid():
        return storefront(request, form)
    form.save()
    return redirect("storefront")


@require_POST
def start_import(request):
    imports = enqueue_many(tasks.import_catalogue, [(supplier,) for supplier in SUPPLIERS])
    published = tasks.publish_catalogue.using(after=imports).enqueue()
    request.session[published.id] = [each.id for each in imports]
    return redirect("import_status", published.id)


def import_status(request, job_id):
    if job_id not in request.session:
        raise Http404
    imports = zip(SUPPLIERS, map(control.job, request.session[job_id]), strict=True)
    published = tasks.publish_catalogue.get_result(job_id)
    return render(request, "shop/import.html", {"imports": imports, "published": published})
