const { PrismaPg } = require("@prisma/adapter-pg");
const { PrismaClient } = require("@prisma/client");
const { crate, key, keyWithNull, main, number, oneOf, several, size, text } = require("./samples.cjs");

function open() {
  const client = new PrismaClient({ adapter: new PrismaPg({}) });
  return [client.crates, () => client.$disconnect()];
}

const where = (condition) => (crates) => crates.findMany({ where: condition() });

main(open, {
  "prisma createMany": (crates) => crates.createMany({ data: several(crate) }),
  "prisma in": where(() => ({ state: { in: several(() => oneOf("empty", "full")) } })),
  "prisma in, any case": where(() => ({ label: { in: several(text), mode: "insensitive" } })),
  "prisma OR of values": where(() => ({ OR: several(() => ({ label: { contains: text() } })) })),
  "prisma OR of pairs": where(() => ({ OR: several(key) })),
  "prisma OR with nulls": where(() => ({ OR: several(keyWithNull) })),
  "prisma AND of relations": where(() => ({
    AND: several(() => ({ notes: { some: { body: text() } } })),
  })),
  "prisma NOT": where(() => ({ NOT: several(() => ({ depot: number() })) })),
  "prisma include": (crates) => crates.findMany({ take: size(), include: { notes: { take: 3 } } }),
});
