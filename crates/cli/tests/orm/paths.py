"""Usage: paths.py [PATH CALLS]. Runs one code path on the tables of crates.sql, or lists them."""

import sys

import psycopg2.extras
import sqlalchemy as sa
from samples import Samples
from sqlalchemy.dialects import postgresql

data = Samples(1)
crates = sa.table(
    "crates",
    sa.column("id", sa.Integer),
    sa.column("depot", sa.Integer),
    sa.column("label", sa.Text),
    sa.column("tags", postgresql.ARRAY(sa.Text)),
)


def row():
    tags = [data.choice([data.text(), None]) for _ in range(data.randint(0, 3))]
    return data.number(), data.choice([tags, tags, None]), data.choice([data.moment(), None])


def execute_values(connection, sql, template=None):
    with connection.connection.cursor() as cursor:
        psycopg2.extras.execute_values(cursor, sql, data.several(row), template)


def psycopg2_insert_lists(connection):
    execute_values(connection, "INSERT INTO crates (depot, tags, paid) VALUES %s")


def psycopg2_update_lists(connection):
    sql = """UPDATE crates SET tags = v.tags, paid = v.paid::timestamptz
        FROM (VALUES %s) v (id, tags, paid) WHERE crates.id = v.id"""
    execute_values(connection, sql, "(%s, %s::text[], %s)")


def sqlalchemy_or_of_pairs(connection):
    def pair():
        return sa.and_(crates.c.depot == data.number(), crates.c.label == data.text())

    connection.execute(sa.select(crates).where(sa.or_(*data.several(pair))))


def sqlalchemy_union_all(connection):
    def latest():
        return sa.select(crates).where(crates.c.depot == data.number()).limit(data.size())

    connection.execute(sa.union_all(*data.several(latest)))


def sqlalchemy_search_words(connection):
    words = data.several(lambda: crates.c.label.icontains(data.text()))
    connection.execute(sa.select(crates).where(*words))


PATHS = {
    path.__name__.replace("_", " "): path
    for path in [
        psycopg2_insert_lists,
        psycopg2_update_lists,
        sqlalchemy_or_of_pairs,
        sqlalchemy_union_all,
        sqlalchemy_search_words,
    ]
}


def main(name=None, calls=0):
    if name is None:
        print(*PATHS, sep="\n")
        return
    with sa.create_engine("postgresql+psycopg2://").connect() as connection:
        for _ in range(int(calls)):
            PATHS[name](connection)


main(*sys.argv[1:])
