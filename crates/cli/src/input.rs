//! A file or a pipe, whose first bytes have been looked at.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// The first bytes of gzip, zstd and xz.
const COMPRESSED: [&[u8]; 3] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zX"];

pub struct Input {
    path: PathBuf,
    start: Vec<u8>,
    rest: Rest,
}

enum Rest {
    /// It is opened again when its turn comes, so that thousands can wait.
    File {
        size: u64,
    },
    Pipe(Box<dyn Read + Send>),
}

impl Input {
    /// `-` is stdin.
    pub fn open(path: &Path) -> Result<Input> {
        let input = Input::peek(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            !input.start.is_empty(),
            "{} is empty, not a snapshot or a capture: whatever wrote it may have failed",
            input.name()
        );
        ensure!(
            !COMPRESSED.iter().any(|magic| input.start.starts_with(magic)),
            "{} is compressed: unpack it into a pipe, and give - in its place",
            input.name()
        );
        Ok(input)
    }

    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    pub fn is_capture(&self) -> bool {
        pgtally_tap::is_capture(&self.start)
    }

    /// `None` for a pipe.
    pub fn size(&self) -> Option<u64> {
        if let Rest::File { size } = self.rest { Some(size) } else { None }
    }

    /// A second reader from the start, if it is a file.
    pub fn reopen(&self) -> Option<File> {
        self.size().and_then(|_| File::open(&self.path).ok())
    }

    pub fn into_reader(self) -> Result<Box<dyn Read>> {
        match self.rest {
            Rest::Pipe(rest) => Ok(Box::new(Cursor::new(self.start).chain(rest))),
            Rest::File { .. } => {
                let file = File::open(&self.path);
                Ok(Box::new(file.with_context(|| format!("cannot read {}", self.path.display()))?))
            }
        }
    }

    fn peek(path: &Path) -> io::Result<Input> {
        let (mut reader, size): (Box<dyn Read + Send>, _) = if path == Path::new("-") {
            (Box::new(io::stdin()), None)
        } else {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            (Box::new(file), metadata.is_file().then_some(metadata.len()))
        };
        let mut start = Vec::new();
        reader.by_ref().take(4).read_to_end(&mut start)?;
        let rest = size.map_or(Rest::Pipe(reader), |size| Rest::File { size });
        Ok(Input { path: path.to_owned(), start, rest })
    }
}
