//! The variables by which a command finds its server, and their redirection to the proxy.

use std::env::{self, VarError};
use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::database_url::DatabaseUrl;
use super::dotenv::Dotenv;
use crate::output;

/// Values that would refuse the plain hop to the proxy, and the default that does not.
const TOO_STRICT: [(&str, &str, &str); 4] = [
    ("PGCHANNELBINDING", "require", "prefer"),
    ("PGGSSENCMODE", "require", "prefer"),
    ("PGSSLCERTMODE", "require", "allow"),
    ("PGSSLNEGOTIATION", "direct", "postgres"),
];

pub struct Environment {
    /// `None` if `.env` has one for another kind of database.
    pub url: Option<DatabaseUrl>,
    dotenv: Dotenv,
}

impl Environment {
    pub fn read() -> Result<Environment> {
        if let Err(VarError::NotUnicode(_)) = env::var("DATABASE_URL") {
            bail!("DATABASE_URL is not UTF-8: write its other bytes as %XX");
        }
        let mut environment = Environment { url: None, dotenv: Dotenv::read()? };
        // Replacing a URL could turn a test suite loose on the server's default database.
        environment.url = match (exported("DATABASE_URL"), environment.dotenv.get("DATABASE_URL")) {
            (Some(url), _) => Some(DatabaseUrl::parse(&url).context(
                "DATABASE_URL is not a PostgreSQL URL: \
                 unset it, or write it as postgresql://USER:PASSWORD@HOST/DATABASE",
            )?),
            (None, Some(url)) => DatabaseUrl::parse(&url),
            (None, None) => {
                let [user, database] =
                    ["PGUSER", "PGDATABASE"].map(|name| environment.variable(name));
                Some(DatabaseUrl::new(user.as_deref(), database.as_deref()))
            }
        };
        Ok(environment)
    }

    pub fn redirect(&self, command: &mut Command, proxy: SocketAddr) {
        command.env("PGHOST", proxy.ip().to_string()).env("PGPORT", proxy.port().to_string());
        self.reset(command, "PGHOSTADDR", "");
        match &self.url {
            Some(url) => drop(command.env("DATABASE_URL", url.through(proxy))),
            None => output::complain(
                "the DATABASE_URL of .env is not PostgreSQL's, so it stays as it is",
            ),
        }
        self.lower_sslmode(command);

        for (option, name) in [
            ("channel_binding", "PGCHANNELBINDING"),
            ("gssencmode", "PGGSSENCMODE"),
            ("sslcertmode", "PGSSLCERTMODE"),
        ] {
            if self.setting(option, name).as_deref() == Some("require") {
                output::complain(format_args!(
                    "{option}=require cannot pass through a proxy, so it is off for this run"
                ));
            }
        }
        for (name, strict, default) in TOO_STRICT {
            if self.variable(name).is_some_and(|value| value.trim() == strict) {
                self.reset(command, name, default);
            }
        }
        if self.setting("service", "PGSERVICE").is_some() {
            output::complain(
                "a connection service is set. If it names a host or a port, \
                 the command's connections go around the proxy",
            );
        }
    }

    /// An option of the URL, or else the variable that is its default.
    pub fn setting(&self, option: &str, name: &str) -> Option<String> {
        let option = self.url.as_ref().and_then(|url| url.option(option));
        option.filter(|value| !value.is_empty()).or_else(|| self.variable(name))
    }

    /// As the command has it once it has loaded `.env`.
    pub fn variable(&self, name: &str) -> Option<String> {
        exported(name).or_else(|| self.dotenv.get(name))
    }

    /// The variables hold for all of the command's connections. `prefer` reaches the proxy, and
    /// keeps those to other servers encrypted.
    fn lower_sslmode(&self, command: &mut Command) {
        let mut lowered = None;
        if self.variable("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            self.reset(command, "PGREQUIRESSL", "0");
            lowered = Some("require");
        }
        if self.variable("PGSSLROOTCERT").as_deref() == Some("system") {
            self.reset(command, "PGSSLROOTCERT", "");
            lowered = Some("verify-full");
        }
        let mode = self.variable("PGSSLMODE");
        if let Some(mode) = mode.as_deref().map(str::trim) {
            lowered = Some(mode).filter(|mode| !["disable", "allow", "prefer"].contains(mode));
        }
        if !matches!(mode.as_deref(), Some("disable" | "allow")) {
            self.reset(command, "PGSSLMODE", "prefer");
        }
        if let Some(mode) = lowered {
            output::complain(format_args!(
                "PGSSLMODE is lowered from {mode} to the default, prefer, so that the command can \
                 reach the proxy. Connections that go around the proxy no longer insist on TLS"
            ));
        }
    }

    /// Unsets a variable, since drivers differ over its values: node-postgres reads `prefer` as
    /// `verify-full`. One that `.env` would set again has to be spelled out.
    fn reset(&self, command: &mut Command, name: &str, default: &str) {
        match self.dotenv.get(name) {
            Some(_) => command.env(name, default),
            None => command.env_remove(name),
        };
    }
}

pub fn exported(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}
