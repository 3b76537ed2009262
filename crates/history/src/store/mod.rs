//! The SQLite database, in a file or in memory.
//!
//! Periods form a tree. When a minute, an hour or a day is over, it gets a period of its own with
//! the sum of its parts. The parts stay until they are too old, so a long span reads a few long
//! periods, and short ones only at its ends.

mod codec;
mod encoding;
mod events;
mod read;
mod retention;
mod rows;
mod transactions;
mod write;

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pgtally_stats::internal::PERIOD;
use pgtally_stats::units::{HOUR, MINUTE};
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags};

pub(crate) use events::{Event, EventType};
pub(crate) use read::Reader;
pub(crate) use rows::Detail;
pub(crate) use write::Batch;

/// The version of the schema, in `PRAGMA user_version`.
pub const SCHEMA_VERSION: u32 = 1;
/// "pgth", in `PRAGMA application_id`.
const APPLICATION_ID: u32 = 0x7067_7468;

/// Reads wait while the file is opened, and this much is checked in well under a second.
const MAX_CHECKED_BYTES: u64 = 64 << 20;

/// The lengths of periods. Each divides the next.
pub(crate) const LENGTHS: [u64; 4] = [PERIOD, MINUTE, HOUR, 24 * HOUR];

pub(crate) struct Store {
    db: Connection,
    pub path: Option<PathBuf>,
    /// When the statements and callers of expired periods were last deleted.
    names_expired: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("it is the database of another program")]
    Foreign,
    #[error("a newer pgtally wrote it, as version {0}; this one reads version {SCHEMA_VERSION}")]
    Newer(u32),
}

impl Error {
    /// Whether the fault is in the file's content, so that trying again cannot help.
    pub fn is_permanent(&self) -> bool {
        match self {
            Error::Io(_) => false,
            Error::Sqlite(error) => error.sqlite_error_code().is_none_or(|code| {
                // SQLite's generic code is what a missing table or column gives.
                matches!(
                    code,
                    ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown
                )
            }),
            Error::Damaged(_) | Error::Foreign | Error::Newer(_) => true,
        }
    }
}

impl Store {
    pub fn open(path: Option<&Path>) -> Result<Store, Error> {
        let db = match path {
            None => Connection::open_in_memory()?,
            Some(path) => {
                // SQLite would let everyone read it. Closing a second descriptor of a database drops
                // its locks, so one that exists is not opened here.
                if !path.try_exists()? {
                    OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
                }
                if !fs::metadata(path)?.is_file() {
                    return Err(io::Error::other("not a regular file").into());
                }
                let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
                Connection::open_with_flags(std::path::absolute(path)?, flags)?
            }
        };
        Store::prepare(db, path)
    }

    fn prepare(db: Connection, path: Option<&Path>) -> Result<Store, Error> {
        db.busy_timeout(Duration::from_secs(1))?;
        db.set_prepared_statement_cache_capacity(64);
        let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        match (pragma("schema_version")?, pragma("application_id")? as u32, pragma("user_version")? as u32) {
            (0, 0, 0) => db.execute_batch(&format!(
                "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {}
                 PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {SCHEMA_VERSION}; COMMIT",
                include_str!("schema.sql"),
            ))?,
            (_, APPLICATION_ID, SCHEMA_VERSION) => check_pages(&db)?,
            (_, APPLICATION_ID, version @ 2..) => return Err(Error::Newer(version)),
            _ => return Err(Error::Foreign),
        }
        // With a write-ahead log, someone who queries the file holds up no write.
        // In memory no write fails halfway, and a journal could double the size.
        db.pragma_update(None, "journal_mode", if path.is_some() { "WAL" } else { "OFF" })?;
        db.execute_batch("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")?;
        Ok(Store { db, path: path.map(Path::to_owned), names_expired: 0 })
    }

    /// The bytes of the whole database.
    pub fn image(&mut self) -> Result<Vec<u8>, Error> {
        Ok(self.db.serialize(MAIN_DB)?.to_vec())
    }

    pub fn from_image(image: &[u8]) -> Result<Store, Error> {
        let mut db = Connection::open_in_memory()?;
        db.deserialize_read_exact(MAIN_DB, image, image.len(), false)?;
        Store::prepare(db, None)
    }
}

/// Finds damage before anything is written. In a larger file, the read that meets it does.
fn check_pages(db: &Connection) -> Result<(), Error> {
    if used_bytes(db)? > MAX_CHECKED_BYTES {
        return Ok(());
    }
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict == "ok" { Ok(()) } else { Err(Error::Damaged("it fails SQLite's quick_check")) }
}

/// It leaves out free pages.
fn used_bytes(db: &Connection) -> Result<u64, Error> {
    let sql = "SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    Ok(db.query_row(sql, [], |row| row.get::<_, i64>(0))?.cast_unsigned())
}

/// Renames a database and its log to the first `.aside-N` that is free, and returns that name.
pub(crate) fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let with = |suffix: &str| PathBuf::from([path.as_os_str(), suffix.as_ref()].join("".as_ref()));
    let mut number = 1;
    while with(&format!(".aside-{number}")).try_exists()? {
        number += 1;
    }
    for suffix in ["-wal", "-shm", ""] {
        if with(suffix).try_exists()? {
            fs::rename(with(suffix), with(&format!(".aside-{number}{suffix}")))?;
        }
    }
    Ok(with(&format!(".aside-{number}")))
}
