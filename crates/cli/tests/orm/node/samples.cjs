// Seeded data that varies as an application's does, and the command line of every program here:
// `PROGRAM PATH CALLS` runs one code path on the tables of crates.sql, and `PROGRAM` lists them.

let state = 1;
const below = (limit) => (state = (state * 48271) % 2147483647) % limit;
const oneOf = (...choices) => choices[below(choices.length)];
const size = () => oneOf(1, 2, 3, 4 + below(37));
const several = (make) => Array.from({ length: size() }, make);
const number = () => below(2001) - 1000;
const text = () => `zq-${below(1e6)}${oneOf("", "'", "\\n", " é")}`;
const orNull = (value) => oneOf(value, null);

const key = () => ({ depot: number(), label: text() });
const keyWithNull = () => ({ depot: number(), label: orNull(text()) });
const crate = () => ({
  depot: orNull(number()),
  label: orNull(text()),
  tags: Array.from({ length: below(3) }, text),
  paid: orNull(new Date(below(2e9) * 1000)),
  details: oneOf({ note: text() }, undefined),
  state: oneOf("empty", "full", null),
});

/** `open` gives the ORM's handle, which each path takes, and a function that closes it. */
async function main(open, paths) {
  const [name, calls] = process.argv.slice(2);
  if (name === undefined) return console.log(Object.keys(paths).join("\n"));
  const [handle, close] = await open();
  for (let call = 0; call < Number(calls); call++) await paths[name](handle);
  await close();
}

module.exports = { crate, key, keyWithNull, main, number, oneOf, orNull, several, size, text };
