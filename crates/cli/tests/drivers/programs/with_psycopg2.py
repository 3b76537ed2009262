"""psycopg2: puts the values into the text, and sends batches as one string."""

from unittest import TestCase

import psycopg2
from psycopg2.extras import execute_batch, execute_values

raises = TestCase().assertRaises
INSERT = "INSERT INTO fruit VALUES (%s, %s)"

connection = psycopg2.connect()
cursor = connection.cursor()
with connection:
    execute_batch(cursor, INSERT, [(n, "apple's; core") for n in range(1, 21)])
    execute_values(cursor, "INSERT INTO fruit VALUES %s", [(n, None) for n in range(21, 171)])
with raises(psycopg2.errors.UniqueViolation), connection:
    cursor.execute(INSERT, [1, "apple"])
with raises(psycopg2.errors.UndefinedColumn), connection:
    cursor.execute("SELECT colour FROM fruit")
with connection:
    for n in range(1, 11):
        cursor.execute("SELECT name FROM fruit WHERE id <= %s", [n])
        assert len(cursor.fetchall()) == n
    cursor.execute("UPDATE fruit SET name = %s WHERE id <= %s", ["pear", 5])
    assert cursor.rowcount == 5
connection.close()
