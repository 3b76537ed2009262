"""Usage: django_shop.py DRIVER SEED ROUNDS. Runs a shop's queries against libpq's default server."""

import contextlib
import functools
import operator
import os
import sys

import django
from django.conf import settings
from django.db import connection, models, transaction
from samples import NULLABLE, Samples

driver, seed, rounds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
if driver == "psycopg2":
    # Django prefers psycopg 3 if it can import it.
    sys.modules["psycopg"] = None
options = {"server_side_binding": True} if driver == "psycopg-bound" else {}
database = {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
settings.configure(DATABASES={"default": database | {"OPTIONS": options}}, TIME_ZONE="UTC")
django.setup()
assert connection.Database.__name__ == driver.removesuffix("-bound")


class Customer(models.Model):
    name = models.TextField()

    class Meta:
        app_label = "shop"


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="orders")
    note = models.CharField(max_length=40, null=True)
    quantity = models.IntegerField(null=True)
    price = models.DecimalField(max_digits=12, decimal_places=2, null=True)
    weight = models.FloatField(null=True)
    gift = models.BooleanField(null=True)
    due = models.DateField(null=True)
    paid = models.DateTimeField(null=True)
    token = models.UUIDField(null=True)
    details = models.JSONField(null=True)

    class Meta:
        app_label = "shop"


class Visit(models.Model):
    """Django inserts rows of such plain columns as one array for each column."""

    seen = models.DateTimeField(null=True)
    day = models.DateField(null=True)
    clicks = models.IntegerField(null=True)
    page = models.TextField(null=True)

    class Meta:
        app_label = "shop"


def new_visit(data):
    order = data.order()
    return Visit(seen=order["paid"], day=order["due"], clicks=order["quantity"], page=order["note"])


def change(order, data):
    for column, value in data.order().items():
        setattr(order, column, value)
    return order


def write(data):
    customers = Customer.objects.bulk_create(data.several(lambda: Customer(name=data.text())))

    def new_order():
        return Order(customer=data.choice(customers), **data.order())

    Visit.objects.bulk_create(data.several(lambda: new_visit(data)))
    order = new_order()
    order.save()
    change(order, data).save()
    orders = Order.objects.bulk_create(data.several(new_order))
    Order.objects.bulk_update([change(order, data) for order in orders], NULLABLE)
    Order.objects.bulk_create(
        orders, update_conflicts=True, unique_fields=["id"], update_fields=NULLABLE
    )
    Order.objects.filter(pk=order.pk).update(quantity=models.F("quantity") % 9 - data.number())
    return [customer.pk for customer in customers]


def read(data, keys):
    list(Customer.objects.filter(pk__in=keys).prefetch_related("orders"))
    list(Order.objects.filter(token__in=data.several(data.token), paid__lt=data.moment()))
    list(Order.objects.filter(quantity__range=(data.number(), data.number()))[: data.size()])
    list(Order.objects.values("gift").annotate(total=models.Sum("price")).order_by("-total"))
    pairs = data.several(lambda: models.Q(note=data.text(), quantity=data.number()))
    Order.objects.filter(functools.reduce(operator.or_, pairs)).count()
    list(Order.objects.filter(customer__in=keys).iterator(chunk_size=data.size()))


def nest(data):
    with transaction.atomic():
        with transaction.atomic():
            Customer.objects.get_or_create(name=data.text() + str(data.token()))
        with contextlib.suppress(LookupError), transaction.atomic():
            raise LookupError


with connection.schema_editor() as editor:
    editor.execute("DROP TABLE IF EXISTS shop_order, shop_customer, shop_visit")
    for model in [Customer, Order, Visit]:
        editor.create_model(model)

samples = Samples(seed)
for _ in range(rounds):
    customer_keys = write(samples)
    read(samples, customer_keys)
    nest(samples)
    Order.objects.filter(customer__in=customer_keys).delete()
