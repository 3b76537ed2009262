//! The two ends of a contender.

use std::process::Command;

/// The server behind the contenders.
#[derive(Clone, Copy)]
pub struct Upstream {
    pub port: u16,
    pub tls: bool,
    pub is_stand_in: bool,
}

/// Where and how a client connects.
pub struct Endpoint {
    /// An address, or a socket's folder.
    pub host: String,
    pub port: u16,
    pub tls: bool,
    pub pg_stat_statements: bool,
}

impl Endpoint {
    pub fn tcp(port: u16) -> Endpoint {
        Endpoint { host: "127.0.0.1".into(), port, tls: false, pg_stat_statements: false }
    }

    /// Points a libpq program here.
    pub fn aim(&self, command: &mut Command) {
        command.env("PGHOST", &self.host).env("PGPORT", self.port.to_string());
        command.env("PGSSLMODE", ssl_mode(self.tls)).env("PGGSSENCMODE", "disable");
        if self.pg_stat_statements {
            command.env("PGOPTIONS", "-c compute_query_id=on -c pg_stat_statements.track=top");
        }
    }
}

pub fn ssl_mode(tls: bool) -> &'static str {
    if tls { "require" } else { "disable" }
}
