//! libpq looks passwords up by host and port, so it would find none for the proxy's address.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use pgtally_proxy::settings::UpstreamAddress;
use tempfile::NamedTempFile;

use super::environment::Environment;

/// Gives the command private copies of its password files, in which the upstream's lines also hold
/// for the proxy. The copies last as long as the returned value.
pub fn redirect(
    command: &mut Command,
    environment: &mut Environment,
    upstream: &UpstreamAddress,
    proxy: SocketAddr,
) -> io::Result<Vec<NamedTempFile>> {
    let mut copies = Vec::new();
    let exported = env::var_os("PGPASSFILE").filter(|name| !name.is_empty()).map(PathBuf::from);
    let named = exported.or_else(|| environment.variable("PGPASSFILE").map(PathBuf::from));
    if let Some(file) = named.or_else(|| Some(env::home_dir()?.join(".pgpass")))
        && let Some(copy) = copy(&file, upstream, proxy)?
    {
        command.env("PGPASSFILE", copy.path());
        copies.push(copy);
    }
    if let Some(url) = &mut environment.url
        && let Some(file) = url.option("passfile")
        && let Some(copy) = copy(Path::new(&file), upstream, proxy)?
    {
        url.set_passfile(copy.path());
        copies.push(copy);
    }
    Ok(copies)
}

/// `None` if no line is for the upstream.
fn copy(
    file: &Path,
    upstream: &UpstreamAddress,
    proxy: SocketAddr,
) -> io::Result<Option<NamedTempFile>> {
    let Some(original) = read(file) else { return Ok(None) };
    let added = readdressed(&original, upstream, proxy);
    if added.is_empty() {
        return Ok(None);
    }
    let mut copy = NamedTempFile::with_prefix("pgtally-pgpass")?;
    copy.write_all(&[added, original].concat())?;
    Ok(Some(copy))
}

/// Like libpq, this passes over a file that is unreadable, or open to other users.
fn read(file: &Path) -> Option<Vec<u8>> {
    let metadata = fs::metadata(file).ok()?;
    let is_private = metadata.is_file() && metadata.permissions().mode() & 0o077 == 0;
    is_private.then(|| fs::read(file).ok())?
}

fn readdressed(passwords: &[u8], upstream: &UpstreamAddress, proxy: SocketAddr) -> Vec<u8> {
    let (hosts, port) = match upstream {
        UpstreamAddress::Tcp { host, port } => (vec![host.clone()], port.to_string()),
        UpstreamAddress::Unix(socket) => {
            let folder = socket.parent().unwrap_or(socket).display().to_string();
            let port = socket.extension().unwrap_or_default().display().to_string();
            (vec![folder, "localhost".into()], port)
        }
    };
    let address = format!("{}:{}:", proxy.ip(), proxy.port());
    let mut added = Vec::new();
    for line in passwords.split(|&byte| byte == b'\n') {
        let rest = hosts.iter().find_map(|host| after_field(line, host));
        if let Some(rest) = rest.and_then(|rest| after_field(rest, &port)) {
            added.extend([address.as_bytes(), rest, b"\n"].concat());
        }
    }
    added
}

/// The rest of the line, if its first field is `value` or the wildcard. As in libpq, a backslash
/// may precede any character, and the colons of an IPv6 address do not need one.
fn after_field<'a>(line: &'a [u8], value: &str) -> Option<&'a [u8]> {
    let after =
        |rest: &'a [u8], byte| rest.strip_prefix(b"\\").unwrap_or(rest).strip_prefix(&[byte]);
    line.strip_prefix(b"*:").or_else(|| value.bytes().try_fold(line, after)?.strip_prefix(b":"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_upstreams_lines_are_readdressed() {
        let passwords = "# a\ndb:5432:a:u:1\r\ndb2:5432:b:u:2\ndb:1:c:u:3\n*:*:d:u:4\n\\:\\:1:*:e:u:5\n::1:*:f:u:6";
        let added = |upstream: &str| {
            let proxy = "127.0.0.1:7".parse().unwrap();
            String::from_utf8(readdressed(passwords.as_bytes(), &upstream.parse().unwrap(), proxy))
                .unwrap()
        };
        assert_eq!(added("db:5432"), "127.0.0.1:7:a:u:1\r\n127.0.0.1:7:d:u:4\n");
        assert_eq!(
            added("[::1]:5432"),
            "127.0.0.1:7:d:u:4\n127.0.0.1:7:e:u:5\n127.0.0.1:7:f:u:6\n"
        );
    }
}
