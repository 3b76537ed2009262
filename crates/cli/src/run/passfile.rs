//! libpq looks passwords up by host and port, so it would find none for the proxy's address.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use pgtally_proxy::config::UpstreamAddress;
use tempfile::NamedTempFile;

/// Gives the command a private copy of the password file in which the upstream's lines also hold
/// for the proxy. The copy lasts as long as the returned value.
pub fn redirect(
    command: &mut Command,
    upstream: &UpstreamAddress,
    proxy: SocketAddr,
) -> io::Result<Option<NamedTempFile>> {
    let Some(original) = read() else { return Ok(None) };
    let added = readdressed(&original, upstream, proxy);
    if added.is_empty() {
        return Ok(None);
    }
    let mut copy = NamedTempFile::with_prefix("pgtally-pgpass")?;
    copy.write_all((added + &original).as_bytes())?;
    command.env("PGPASSFILE", copy.path());
    Ok(Some(copy))
}

/// Like libpq, this passes over a file that is unreadable, or open to other users.
fn read() -> Option<String> {
    let named = env::var_os("PGPASSFILE").map(PathBuf::from);
    let file = named.or_else(|| Some(env::home_dir()?.join(".pgpass")))?;
    let metadata = fs::metadata(&file).ok()?;
    let is_private = metadata.is_file() && metadata.permissions().mode() & 0o077 == 0;
    is_private.then(|| fs::read_to_string(file).ok())?
}

fn readdressed(passwords: &str, upstream: &UpstreamAddress, proxy: SocketAddr) -> String {
    let (hosts, port) = match upstream {
        UpstreamAddress::Tcp { host, port } => (vec![host.replace(':', r"\:")], port.to_string()),
        UpstreamAddress::Unix(socket) => {
            let folder = socket.parent().unwrap_or(socket).display().to_string();
            let port = socket.extension().unwrap_or_default().display().to_string();
            (vec![folder, "localhost".into()], port)
        }
    };
    let mut added = String::new();
    for line in passwords.lines() {
        let rest = hosts.iter().find_map(|host| after_field(line, host));
        if let Some(rest) = rest.and_then(|rest| after_field(rest, &port)) {
            added += &format!("{}:{}:{rest}\n", proxy.ip(), proxy.port());
        }
    }
    added
}

/// The rest of the line, if its first field is `value` or the wildcard.
fn after_field<'a>(line: &'a str, value: &str) -> Option<&'a str> {
    line.strip_prefix("*:").or_else(|| line.strip_prefix(value)?.strip_prefix(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_upstreams_lines_are_readdressed() {
        let passwords =
            "# a\ndb:5432:a:u:1\r\ndb2:5432:b:u:2\ndb:1:c:u:3\n*:*:d:u:4\n\\:\\:1:*:e:u:5";
        let added = |upstream: &str| {
            readdressed(passwords, &upstream.parse().unwrap(), "127.0.0.1:7".parse().unwrap())
        };
        assert_eq!(added("db:5432"), "127.0.0.1:7:a:u:1\n127.0.0.1:7:d:u:4\n");
        assert_eq!(added("[::1]:5432"), "127.0.0.1:7:d:u:4\n127.0.0.1:7:e:u:5\n");
    }
}
