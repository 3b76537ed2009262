const { DataTypes, Op, Sequelize } = require("sequelize");
const { crate, key, keyWithNull, main, number, orNull, several, size, text } = require("./samples.cjs");

function open() {
  const { PGHOST: host, PGPORT: port, PGUSER: username, PGDATABASE: database } = process.env;
  const options = { dialect: "postgres", logging: false, define: { timestamps: false } };
  const sequelize = new Sequelize({ host, port, username, database, ...options });
  const Crate = sequelize.define("crate", {
    depot: DataTypes.INTEGER,
    label: DataTypes.TEXT,
    tags: DataTypes.ARRAY(DataTypes.TEXT),
    paid: DataTypes.DATE,
    details: DataTypes.JSONB,
    state: DataTypes.ENUM("empty", "full"),
  });
  Crate.hasMany(sequelize.define("note", { body: DataTypes.TEXT }), { foreignKey: "crate_id" });
  return [Crate, () => sequelize.close()];
}

const where = (condition) => (Crate) => Crate.findAll({ where: condition() });

main(open, {
  "sequelize bulkCreate": (Crate) => Crate.bulkCreate(several(crate)),
  "sequelize Op.in with nulls": where(() => ({ depot: several(() => orNull(number())) })),
  "sequelize Op.or of values": where(() => ({ depot: { [Op.or]: several(number) } })),
  "sequelize Op.or of pairs": where(() => ({ [Op.or]: several(key) })),
  "sequelize Op.or with nulls": where(() => ({ [Op.or]: several(keyWithNull) })),
  "sequelize Op.overlap": where(() => ({ tags: { [Op.overlap]: several(text) } })),
  "sequelize Op.and of JSON keys": where(() => ({
    details: Object.fromEntries(several(() => [`k${number() + 1000}`, text()])),
  })),
  "sequelize include with limit": (Crate) =>
    Crate.findAll({ limit: size(), include: { association: "notes", limit: 3 } }),
});
