//! The protection that a command asks for, which the proxy's leg to the server takes over.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use pgtally_proxy::settings::UpstreamTls::{self, Disable, Prefer, Require, VerifyCa, VerifyFull};
use pgtally_proxy::settings::{ProxySettings, UpstreamAddress};

use super::environment::{Environment, exported};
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

/// An exported URL decides before the variables do, as in libpq. The command may never read the
/// one in `.env`, so that cannot weaken an exported variable.
fn mode(environment: &Environment) -> Result<Option<UpstreamTls>> {
    let Some(of_url) = mode_of_url(environment)? else {
        return mode_of_variables(|name| environment.variable(name));
    };
    let strictest =
        strictest(mode_of_variables(exported).ok().flatten().into_iter().chain([of_url]));
    if strictest == Some(of_url) || exported("DATABASE_URL").is_none() {
        return Ok(strictest);
    }
    output::complain(
        "the proxy's connection to the server has the sslmode of DATABASE_URL, which is weaker \
         than PGSSLMODE; --upstream-tls chooses another",
    );
    Ok(Some(of_url))
}

fn mode_of_url(environment: &Environment) -> Result<Option<UpstreamTls>> {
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
    let words =
        [option("sslmode"), option("ssl"), if_on(option("requiressl"))].into_iter().flatten();
    let modes = words.filter(|word| !word.is_empty()).map(|word| parse(&word));
    // Drivers disagree on which of several options wins, so the strictest does.
    Ok(strictest(modes.collect::<Result<Vec<_>>>()?))
}

fn mode_of_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Option<UpstreamTls>> {
    variable("PGSSLMODE").or(if_on(variable("PGREQUIRESSL"))).map(|word| parse(&word)).transpose()
}

fn if_on(flag: Option<String>) -> Option<String> {
    flag.filter(|flag| flag.starts_with('1'))
}

fn strictest(modes: impl IntoIterator<Item = UpstreamTls>) -> Option<UpstreamTls> {
    modes.into_iter().max_by_key(|mode| WEAKEST_FIRST.iter().position(|known| known == mode))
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
