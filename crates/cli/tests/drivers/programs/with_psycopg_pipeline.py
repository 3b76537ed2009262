"""psycopg 3 in pipeline mode: what follows an error before the next sync never runs."""

from unittest import TestCase

import psycopg

raises = TestCase().assertRaises
INSERT = "INSERT INTO fruit VALUES (%s, %s)"

with psycopg.connect(autocommit=True) as connection:
    with connection.pipeline():
        for n in range(1, 21):
            connection.execute(INSERT, [n, "apple"])
        select = "SELECT name FROM fruit WHERE id <= %s"
        cursors = [connection.execute(select, [n]) for n in range(1, 11)]
        assert [len(cursor.fetchall()) for cursor in cursors] == list(range(1, 11))
        with connection.transaction():
            connection.execute("UPDATE fruit SET name = %s WHERE id <= %s", ["pear", 5])

    with raises(psycopg.errors.UniqueViolation), connection.pipeline():
        connection.execute(INSERT, [1, "apple"])
        connection.execute(INSERT, [21, "apple"])
    with raises(psycopg.errors.UndefinedColumn), connection.pipeline():
        connection.execute("SELECT colour FROM fruit")
        connection.execute("DELETE FROM fruit")
