// node-postgres: unnamed statements unless given a name, and cursors that Flush instead of Sync.
const assert = require("node:assert/strict");
const { Client } = require("pg");
const Cursor = require("pg-cursor");

const INSERT = "INSERT INTO fruit VALUES ($1, $2)";

async function main() {
  const client = new Client();
  await client.connect();
  for (let id = 1; id <= 20; id++) {
    await client.query(INSERT, [id, "apple"]);
  }
  await assert.rejects(client.query(INSERT, [1, "apple"]), { code: "23505" });
  for (let id = 1; id <= 10; id++) {
    const select = { name: "select", text: "SELECT name FROM fruit WHERE id <= $1", values: [id] };
    assert.equal((await client.query(select)).rowCount, id);
  }
  await assert.rejects(client.query("SELECT colour FROM fruit"), { code: "42703" });

  const cursor = client.query(new Cursor("SELECT id FROM fruit ORDER BY id"));
  for (const rows of [8, 8, 4]) {
    assert.equal((await cursor.read(8)).length, rows);
  }
  await cursor.close();

  await client.query("BEGIN");
  const update = await client.query("UPDATE fruit SET name = $1 WHERE id <= $2", ["pear", 5]);
  assert.equal(update.rowCount, 5);
  await client.query("COMMIT");
  await client.end();
}

main();
