-- The tables of the code paths whose size and shape come from their data.
CREATE TYPE crate_state AS ENUM ('empty', 'full');
CREATE TABLE crates (
    id serial PRIMARY KEY,
    depot integer,
    label text,
    tags text[],
    paid timestamptz,
    details jsonb,
    state crate_state
);
CREATE TABLE notes (id serial PRIMARY KEY, crate_id integer, body text);
INSERT INTO crates (depot) SELECT n FROM generate_series(1, 60) n;
