"""psycopg 3: prepares a statement after its fifth run, and pipelines executemany."""

from unittest import TestCase

import psycopg

raises = TestCase().assertRaises
INSERT = "INSERT INTO fruit VALUES (%s, %s)"

with psycopg.connect() as connection:
    connection.cursor().executemany(INSERT, [(n, "apple") for n in range(1, 21)])
    connection.commit()
    for n in range(1, 11):
        assert len(connection.execute("SELECT name FROM fruit WHERE id <= %s", [n]).fetchall()) == n
    with raises(psycopg.errors.UniqueViolation), connection.transaction():
        connection.execute(INSERT, [1, "apple"])
    with raises(psycopg.errors.UndefinedColumn):
        connection.execute("SELECT colour FROM fruit")
    connection.rollback()

    update = connection.execute("UPDATE fruit SET name = %s WHERE id <= %s", ["pear", 5])
    assert update.rowcount == 5
    with connection.cursor("scan") as cursor:
        cursor.execute("SELECT id FROM fruit ORDER BY id")
        assert [len(cursor.fetchmany(8)) for _ in range(3)] == [8, 8, 4]
    with connection.cursor().copy("COPY fruit FROM STDIN") as copy:
        for n in range(21, 24):
            copy.write_row((n, "apple"))
    with connection.cursor().copy("COPY fruit TO STDOUT") as copy:
        assert len(list(copy.rows())) == 23
