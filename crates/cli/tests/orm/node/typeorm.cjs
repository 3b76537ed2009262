const { Brackets, DataSource, EntitySchema, In, IsNull, Like, Or } = require("typeorm");
const { crate, key, keyWithNull, main, number, several, size, text } = require("./samples.cjs");

async function open() {
  const id = { type: "int", primary: true, generated: true };
  const nullable = (type, more) => ({ type, nullable: true, ...more });
  const Crate = new EntitySchema({
    name: "crates",
    columns: {
      id,
      depot: nullable("int"),
      label: nullable("text"),
      tags: nullable("text", { array: true }),
      paid: nullable("timestamptz"),
      details: nullable("jsonb"),
      state: nullable("enum", { enum: ["empty", "full"] }),
    },
    relations: { notes: { type: "one-to-many", target: "notes", inverseSide: "crate" } },
  });
  const Note = new EntitySchema({
    name: "notes",
    columns: { id },
    relations: { crate: { type: "many-to-one", target: "crates", joinColumn: { name: "crate_id" } } },
  });
  const source = await new DataSource({ type: "postgres", entities: [Crate, Note] }).initialize();
  return [source.getRepository(Crate), () => source.destroy()];
}

const orIsNull = ({ depot, label }) => ({ depot, label: label ?? IsNull() });

main(open, {
  "typeorm save": (crates) => crates.save(several(crate)),
  "typeorm In": (crates) => crates.findBy({ depot: In(several(number)) }),
  "typeorm Or": (crates) => crates.findBy({ label: Or(...several(() => Like(text()))) }),
  "typeorm where array": (crates) => crates.findBy(several(key)),
  "typeorm where array with nulls": (crates) => crates.findBy(several(keyWithNull).map(orIsNull)),
  "typeorm andWhere": (crates) =>
    several(key)
      .reduce(
        (query, { depot, label }) =>
          query.andWhere(new Brackets((inner) => inner.where({ depot }).orWhere({ label }))),
        crates.createQueryBuilder(),
      )
      .getMany(),
  "typeorm relations with take": (crates) => crates.find({ relations: ["notes"], take: size() }),
  "typeorm delete by keys": (crates) => crates.delete(several(key)),
});
