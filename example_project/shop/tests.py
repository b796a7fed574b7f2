from unittest import mock

from django.core import mail
from django.test import TestCase

from django_async_background import testing

from . import tasks
from .models import Order, Product


@mock.patch("shop.tasks.asyncio.sleep", mock.AsyncMock())
@mock.patch("shop.tasks.time.sleep", mock.Mock())
class ShopTests(TestCase):
    def test_an_order_gets_its_receipt(self):
        product = Product.objects.create(name="Teapot", price=12)
        self.client.post("/orders/", {"product": product.pk, "email": "customer@example.com"})
        [job] = testing.enqueued(tasks.send_receipt)
        self.assertEqual(job.args, [Order.objects.get().pk])

        with mock.patch("shop.tasks.random.random", side_effect=[0, 1]), self.assertLogs("django_async_background"):
            testing.drain(raise_failures=True)

        self.assertEqual(mail.outbox[0].to, ["customer@example.com"])
        self.assertTrue(Order.objects.get().tracking_code)

    def test_the_catalogue_is_published_after_every_import(self):
        status = self.client.post("/imports/").url
        testing.drain(raise_failures=True)
        self.assertContains(self.client.get(status), "Published 18 products.")
