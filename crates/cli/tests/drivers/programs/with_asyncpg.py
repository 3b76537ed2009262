"""asyncpg: parses in a round trip of its own, and reads one row by suspending a portal."""

import asyncio
import io
from unittest import TestCase

import asyncpg

raises = TestCase().assertRaises
INSERT = "INSERT INTO fruit VALUES ($1, $2)"
SCAN = "SELECT id FROM fruit ORDER BY id"


async def main():
    connection = await asyncpg.connect()
    await connection.executemany(INSERT, [(n, "apple") for n in range(1, 21)])
    with raises(asyncpg.UniqueViolationError):
        await connection.execute(INSERT, 1, "apple")
    for n in range(1, 11):
        assert len(await connection.fetch("SELECT name FROM fruit WHERE id <= $1", n)) == n
    with raises(asyncpg.UndefinedColumnError):
        await connection.fetch("SELECT colour FROM fruit")

    assert (await connection.fetchrow(SCAN))["id"] == 1
    async with connection.transaction():
        update = "UPDATE fruit SET name = $1 WHERE id <= $2"
        assert await connection.execute(update, "pear", 5) == "UPDATE 5"
        assert len([row async for row in connection.cursor(SCAN, prefetch=8)]) == 20
    rows = io.BytesIO(b"21\tapple\n22\tapple\n23\tapple\n")
    assert await connection.copy_to_table("fruit", source=rows) == "COPY 3"
    await connection.close()


asyncio.run(main())
