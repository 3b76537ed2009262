//! Files that hold one token or password.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const MAX_BYTES: usize = 1024;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct SecretError {
    path: PathBuf,
    cause: io::Error,
}

/// The file's one line, without a byte order mark or the white space around it.
pub fn read_secret(path: &Path) -> Result<String, SecretError> {
    read(path).map_err(|cause| SecretError { path: path.to_owned(), cause })
}

fn read(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_string(&mut text)?;
    if text.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {MAX_BYTES} bytes")));
    }
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(io::Error::other("it is empty")),
        secret if secret.contains(char::is_control) => {
            Err(io::Error::other("it must hold one line, without control characters"))
        }
        secret => Ok(secret.to_owned()),
    }
}
