//! A PostgreSQL proxy that gives per-statement statistics without touching the server.

fn main() {}
