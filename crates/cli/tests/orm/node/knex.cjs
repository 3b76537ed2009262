const knex = require("knex");
const { crate, key, keyWithNull, main, number, oneOf, orNull, several, text } = require("./samples.cjs");

function open() {
  const db = knex({ client: "pg", connection: {} });
  return [db, () => db.destroy()];
}

const each = (make, add) => (db) => several(make).reduce(add, db("crates"));

main(open, {
  "knex insert": (db) => db("crates").insert(several(crate)),
  "knex insert with now()": (db) =>
    db("crates").insert(several(() => ({ depot: number(), paid: oneOf(db.fn.now(), null) }))),
  "knex whereIn of tuples": (db) =>
    db("crates").whereIn(["depot", "label"], several(() => [number(), orNull(text())])),
  "knex orWhere": each(key, (query, pair) => query.orWhere(pair)),
  "knex orWhere with nulls": each(keyWithNull, (query, pair) => query.orWhere(pair)),
  "knex search in two columns": each(text, (query, word) =>
    query.orWhereILike("label", word).orWhereRaw("? = any(tags)", [word]),
  ),
  "knex unionAll": (db) =>
    db.unionAll(several(() => db("crates").where(key()).limit(3)), true),
});
