//! The protection that a command asks for, which the proxy's leg to the server takes over.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use pgtally_proxy::settings::UpstreamTls::{self, Disable, Prefer, Require, VerifyCa, VerifyFull};
use pgtally_proxy::settings::{ProxySettings, UpstreamAddress};

use super::environment::Environment;
use crate::output;

const WEAKEST_FIRST: [UpstreamTls; 5] = [Disable, Prefer, Require, VerifyCa, VerifyFull];

pub fn hand_over(environment: &Environment, proxy: &mut ProxySettings) -> Result<()> {
    // libpq ignores every TLS setting there.
    if matches!(proxy.upstream, UpstreamAddress::Unix(_)) {
        return Ok(());
    }
    let root = environment.setting("sslrootcert", "PGSSLROOTCERT");
    let mode = mode(environment)?;
    if root.as_deref() == Some("system") {
        ensure!(
            mode.is_none_or(|mode| mode == VerifyFull),
            "sslrootcert=system needs sslmode=verify-full, since anyone can get a certificate \
             from a public authority: correct it, or give --upstream-tls"
        );
        proxy.upstream_tls = VerifyFull;
        return Ok(());
    }

    let named = root.map(PathBuf::from);
    let file = named.clone().or_else(|| Some(env::home_dir()?.join(".postgresql/root.crt")));
    let found = file.filter(|file| file.exists());
    (proxy.upstream_tls, proxy.upstream_ca) = match (mode.unwrap_or(Prefer), found) {
        (mode @ (Disable | Prefer), _) | (mode @ Require, None) => (mode, None),
        // libpq checks the chain under `require` too, once it has a root to check it with.
        (Require | VerifyCa, Some(file)) => (VerifyCa, Some(file)),
        // The system's roots would let through any certificate that the public can get.
        (VerifyCa, None) if named.is_none() => bail!(
            "sslmode=verify-ca needs a root certificate: \
             set sslrootcert or PGSSLROOTCERT, or create ~/.postgresql/root.crt"
        ),
        (mode, found) => (mode, found.or(named)),
    };
    if proxy.upstream_ca.is_some() && has_revocation_list(environment) {
        output::complain("the proxy verifies the server, but does not read your revocation list");
    }
    Ok(())
}

/// The URL decides before the variables do.
fn mode(environment: &Environment) -> Result<Option<UpstreamTls>> {
    let option = |name| environment.url.as_ref()?.option(name).map(|word| word.to_lowercase());
    let is_jdbc = environment.url.as_ref().is_some_and(|url| url.is_jdbc());
    if is_jdbc
        && option("sslmode").is_none()
        && matches!(option("ssl").as_deref(), Some("" | "true"))
    {
        let trusts_all =
            option("sslfactory").is_some_and(|name| name.ends_with("nonvalidatingfactory"));
        return Ok(Some(if trusts_all { Require } else { VerifyFull }));
    }
    let required = |value: Option<String>| value.filter(|value| value.starts_with('1'));
    let mut words = Vec::from_iter(
        [option("sslmode"), option("ssl"), required(option("requiressl"))].into_iter().flatten(),
    );
    words.retain(|word| !word.is_empty());
    if words.is_empty() {
        let variable = |name| environment.variable(name);
        words.extend(variable("PGSSLMODE").or(required(variable("PGREQUIRESSL"))));
    }
    // Drivers disagree on which of several options wins, so the strictest does.
    let modes = words.iter().map(|word| parse(word)).collect::<Result<Vec<_>>>()?;
    Ok(WEAKEST_FIRST.into_iter().rfind(|mode| modes.contains(mode)))
}

/// libpq's words, and those of node-postgres.
fn parse(word: &str) -> Result<UpstreamTls> {
    Ok(match word.trim() {
        "disable" | "false" | "0" => Disable,
        "allow" | "prefer" => Prefer,
        "require" | "true" | "1" | "no-verify" => Require,
        "verify-ca" => VerifyCa,
        "verify-full" => VerifyFull,
        _ => bail!(
            "the sslmode of DATABASE_URL or PGSSLMODE is none of libpq's: \
             correct it, or give --upstream-tls"
        ),
    })
}

fn has_revocation_list(environment: &Environment) -> bool {
    environment.setting("sslcrl", "PGSSLCRL").is_some()
        || environment.setting("sslcrldir", "PGSSLCRLDIR").is_some()
        || env::home_dir().is_some_and(|home| home.join(".postgresql/root.crl").exists())
}
