-- Version 1. Times are nanoseconds since the Unix epoch. docs/history.md describes the tables.

CREATE TABLE statements (
  id          INTEGER PRIMARY KEY,
  fingerprint TEXT NOT NULL,
  upstream    TEXT NOT NULL,
  database    TEXT NOT NULL,
  user        TEXT NOT NULL,
  truncated   INTEGER NOT NULL,
  query       TEXT NOT NULL,
  fingerprint_version INTEGER NOT NULL,
  UNIQUE (fingerprint, upstream, database, user)
) STRICT;

CREATE TABLE callers (
  id          INTEGER PRIMARY KEY,
  application TEXT NOT NULL,
  tags        TEXT NOT NULL,
  UNIQUE (application, tags)
) STRICT;

CREATE TABLE periods (
  id         INTEGER PRIMARY KEY AUTOINCREMENT,
  seconds    INTEGER NOT NULL,
  start      INTEGER NOT NULL,
  reset      INTEGER NOT NULL,
  first_seen INTEGER NOT NULL,
  last_seen  INTEGER NOT NULL,
  parent     INTEGER,
  has_parts  INTEGER NOT NULL,
  partial    INTEGER NOT NULL DEFAULT 0,
  statements INTEGER NOT NULL DEFAULT 0,
  UNIQUE (seconds, start, reset)
) STRICT;
CREATE INDEX periods_by_parent ON periods (parent);

-- SQLite fills pages completely only when rows are appended by a single integer key.
CREATE TABLE usage (
  id        INTEGER PRIMARY KEY,
  period    INTEGER AS (id >> 36),
  statement INTEGER AS ((id & 0xfffffffff) - 1),
  calls     INTEGER NOT NULL,
  errors    INTEGER NOT NULL,
  rows      INTEGER NOT NULL,
  total_ns  INTEGER NOT NULL,
  moved_ns  INTEGER NOT NULL,
  detail    BLOB NOT NULL
) STRICT;

CREATE TABLE shapes (
  id         INTEGER PRIMARY KEY,
  upstream   TEXT NOT NULL,
  database   TEXT NOT NULL,
  user       TEXT NOT NULL,
  statements TEXT NOT NULL,
  has_more   INTEGER NOT NULL,
  UNIQUE (statements, has_more, upstream, database, user)
) STRICT;

CREATE TABLE transactions (
  period      INTEGER NOT NULL,
  shape       INTEGER NOT NULL,
  caller      INTEGER NOT NULL,
  count       INTEGER NOT NULL,
  rollbacks   INTEGER NOT NULL,
  round_trips INTEGER NOT NULL,
  total_ns    INTEGER NOT NULL,
  idle_ns     INTEGER NOT NULL,
  detail      BLOB NOT NULL,
  PRIMARY KEY (period, shape, caller)
) STRICT, WITHOUT ROWID;

CREATE TABLE running (
  statement INTEGER NOT NULL,
  caller    INTEGER NOT NULL,
  started   INTEGER NOT NULL,
  seen      INTEGER NOT NULL
) STRICT;

CREATE TABLE events (
  type       TEXT NOT NULL,
  subject    TEXT NOT NULL,
  first_seen INTEGER NOT NULL,
  last_seen  INTEGER NOT NULL,
  record     TEXT NOT NULL,
  UNIQUE (type, subject, first_seen)
) STRICT;

CREATE TABLE resets (time INTEGER PRIMARY KEY) STRICT;

CREATE VIEW statement_history AS
SELECT datetime(start / 1000000000, 'unixepoch') AS time, seconds,
       upstream, database, user, fingerprint, query, calls, errors, rows,
       total_ns / 1e6 AS total_ms, (total_ns + moved_ns) / 1e9 / seconds AS load
FROM periods
JOIN usage ON usage.period = periods.id AND usage.statement >= 0
LEFT JOIN statements ON statements.id = usage.statement
WHERE NOT has_parts;
