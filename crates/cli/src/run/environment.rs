//! The variables by which a command finds its server, and their redirection to the proxy.

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use pgtally_proxy::config::{ProxyConfig, UpstreamTls};

use super::database_url::DatabaseUrl;
use crate::output;

/// Variables that would lead around the proxy, or refuse the plain hop to it.
const REMOVED: [&str; 6] = [
    "PGHOSTADDR",
    "PGCHANNELBINDING",
    "PGGSSENCMODE",
    "PGREQUIRESSL",
    "PGSSLNEGOTIATION",
    "PGSSLROOTCERT",
];

pub struct Environment {
    url: DatabaseUrl,
}

impl Environment {
    pub fn read() -> Result<Environment> {
        let url = match variable("DATABASE_URL") {
            // Replacing it could turn a test suite loose on the server's default database.
            Some(url) => DatabaseUrl::parse(&url).context(
                "DATABASE_URL is not a PostgreSQL URL: \
                 unset it, or write it as postgresql://USER:PASSWORD@HOST/DATABASE",
            )?,
            None => {
                DatabaseUrl::new(variable("PGUSER").as_deref(), variable("PGDATABASE").as_deref())
            }
        };
        Ok(Environment { url })
    }

    /// Gives the proxy's leg to the server the protection that the command asked for its own.
    pub fn hand_over_tls(&self, proxy: &mut ProxyConfig) -> Result<()> {
        let root = self.setting("sslrootcert", "PGSSLROOTCERT");
        let trusts_system = root.as_deref() == Some("system");
        let ca = match root {
            Some(_) if trusts_system => None,
            Some(file) => Some(PathBuf::from(file)),
            None => env::home_dir()
                .map(|home| home.join(".postgresql/root.crt"))
                .filter(|file| file.exists()),
        };
        let mode = (self.url.option("sslmode").or(self.url.option("ssl")))
            .or(variable("PGSSLMODE"))
            .or(self.setting("requiressl", "PGREQUIRESSL").filter(|required| required == "1"));
        proxy.upstream_tls = match mode.as_deref() {
            None if trusts_system => UpstreamTls::VerifyFull,
            None | Some("allow" | "prefer") => UpstreamTls::Prefer,
            Some("disable" | "false" | "0") => UpstreamTls::Disable,
            // libpq checks the chain under `require` too, once it has a root to check it with.
            Some("require" | "true" | "1") if ca.is_some() => UpstreamTls::VerifyCa,
            Some("require" | "true" | "1" | "no-verify") => UpstreamTls::Require,
            Some("verify-ca") => UpstreamTls::VerifyCa,
            Some("verify-full") => UpstreamTls::VerifyFull,
            Some(_) => bail!(
                "the sslmode of DATABASE_URL or PGSSLMODE is none of libpq's: \
                 correct it, or give --upstream-tls"
            ),
        };
        if matches!(proxy.upstream_tls, UpstreamTls::VerifyCa | UpstreamTls::VerifyFull) {
            proxy.upstream_ca = ca;
        }
        Ok(())
    }

    pub fn redirect(&self, command: &mut Command, proxy: SocketAddr) {
        for name in REMOVED {
            command.env_remove(name);
        }
        command
            .env("PGHOST", proxy.ip().to_string())
            .env("PGPORT", proxy.port().to_string())
            .env("PGSSLMODE", "disable")
            .env("DATABASE_URL", self.url.through(proxy));

        for (option, name) in
            [("channel_binding", "PGCHANNELBINDING"), ("gssencmode", "PGGSSENCMODE")]
        {
            if self.setting(option, name).as_deref() == Some("require") {
                output::complain(format_args!(
                    "{option}=require cannot pass through a proxy, so it is off for this run"
                ));
            }
        }
        if self.setting("service", "PGSERVICE").is_some() {
            output::complain(
                "a connection service is set. If it names a host or a port, \
                 the command's connections go around the proxy",
            );
        }
    }

    fn setting(&self, option: &str, name: &str) -> Option<String> {
        self.url.option(option).or_else(|| variable(name))
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}
