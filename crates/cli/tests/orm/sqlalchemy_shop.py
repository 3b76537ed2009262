"""Usage: sqlalchemy_shop.py DRIVER SEED ROUNDS. Runs a shop's queries against libpq's default server."""

import asyncio
import sys

import sqlalchemy as sa
from samples import NULLABLE, Samples
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import create_async_engine


class Base(orm.DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customers"
    id = orm.mapped_column(sa.Integer, primary_key=True)
    name = orm.mapped_column(sa.Text)
    orders = orm.relationship("Order")


class Order(Base):
    __tablename__ = "orders"
    id = orm.mapped_column(sa.Integer, primary_key=True)
    customer_id = orm.mapped_column(sa.ForeignKey("customers.id"))
    note = orm.mapped_column(sa.String(40))
    quantity = orm.mapped_column(sa.Integer)
    price = orm.mapped_column(sa.Numeric(12, 2))
    weight = orm.mapped_column(sa.Float)
    gift = orm.mapped_column(sa.Boolean)
    due = orm.mapped_column(sa.Date)
    paid = orm.mapped_column(sa.DateTime(timezone=True))
    token = orm.mapped_column(sa.Uuid)
    details = orm.mapped_column(postgresql.JSONB(none_as_null=True))


def write(session, data):
    customers = data.several(lambda: Customer(name=data.text()))
    session.add_all(customers)
    session.flush()
    keys = [customer.id for customer in customers]

    def values():
        return data.order() | {"customer_id": data.choice(keys)}

    orders = data.several(lambda: Order(**values()))
    session.add_all(orders)
    session.flush()
    # A flush would name only the columns that changed, and those are different statements.
    session.execute(sa.update(Order), [data.order() | {"id": order.id} for order in orders])
    session.execute(sa.insert(Order).execution_options(render_nulls=True), data.several(values))
    upsert = postgresql.insert(Order).values([values() | {"id": order.id} for order in orders])
    changes = {column: upsert.excluded[column] for column in NULLABLE}
    session.execute(upsert.on_conflict_do_update(index_elements=["id"], set_=changes))
    return keys


def read(session, data, keys):
    orders = sa.select(Order)
    pairs = data.several(lambda: (data.number(), data.moment()))
    for query in [
        sa.select(Customer).where(Customer.id.in_(keys)).options(orm.selectinload(Customer.orders)),
        orders.where(Order.token.in_(data.several(data.token))).limit(data.size()),
        orders.where(sa.tuple_(Order.quantity, Order.paid).in_(pairs)),
        orders.where(Order.customer_id.in_(keys)).execution_options(yield_per=data.size()),
    ]:
        session.scalars(query).all()


def nest(session, data):
    with session.begin_nested():
        session.add(Customer(name=data.text()))
    savepoint = session.begin_nested()
    session.execute(sa.delete(Order).where(Order.quantity < data.number()))
    savepoint.rollback()


def run(connection, seed, rounds):
    connection.execute(sa.text("DROP TABLE IF EXISTS orders, customers"))
    Base.metadata.create_all(connection)
    connection.commit()
    data = Samples(seed)
    for _ in range(rounds):
        with orm.Session(connection) as session, session.begin():
            read(session, data, write(session, data))
            nest(session, data)


async def run_async(url, *arguments):
    engine = create_async_engine(url)
    async with engine.connect() as connection:
        await connection.run_sync(run, *arguments)
    await engine.dispose()


def main(driver, seed, rounds):
    url = f"postgresql+{driver}://"
    if driver == "asyncpg":
        asyncio.run(run_async(url, int(seed), int(rounds)))
    else:
        with sa.create_engine(url).connect() as connection:
            run(connection, int(seed), int(rounds))


main(*sys.argv[1:])
