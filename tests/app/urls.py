from django.urls import path

from tests.app import views

urlpatterns = [path(view.__name__, view) for view in (views.ping, views.enqueue, views.aenqueue, views.count)]
