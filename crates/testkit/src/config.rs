//! The TOML of a proxy under test.

use std::fmt::{self, Display};

use crate::certificates::Leaf;

/// One `[[proxy]]` named `main` and the HTTP listener, both on port 0, with two workers.
///
/// Values are TOML: `.set("stats", "sample_rate = 0.1")`. `PGTALLY_TEST_IO` chooses the driver
/// for every test that does not choose its own.
#[derive(Clone, Debug)]
pub struct Config {
    /// The header of each table, and its `key = value` lines.
    tables: Vec<(String, Vec<String>)>,
    appendix: String,
}

impl Config {
    /// `upstream` is `HOST:PORT` or a socket's path.
    pub fn new(upstream: impl Display) -> Config {
        let io = std::env::var("PGTALLY_TEST_IO").unwrap_or_else(|_| "auto".to_owned());
        Config { tables: Vec::new(), appendix: String::new() }
            .top("workers = 2")
            .io(&io)
            .proxy("name = 'main'\nlisten = '127.0.0.1:0'")
            .proxy(&format!("upstream = '{upstream}'"))
            .set("http", "listen = '127.0.0.1:0'")
    }

    /// `auto`, `epoll` or `io_uring`. With `auto`, a test also runs where io_uring is forbidden.
    pub fn io(self, driver: &str) -> Config {
        self.top(&format!("io = '{driver}'"))
    }

    /// Sets keys outside any table.
    pub fn top(self, lines: &str) -> Config {
        self.put(String::new(), lines)
    }

    /// Sets keys of the `[[proxy]]`.
    pub fn proxy(self, lines: &str) -> Config {
        self.put("[[proxy]]".to_owned(), lines)
    }

    /// TLS towards clients.
    pub fn tls(self, leaf: &Leaf) -> Config {
        let (certificate, key) = (leaf.certificate(), leaf.key());
        self.proxy(&format!("tls_cert = {certificate:?}\ntls_key = {key:?}"))
    }

    /// Sets keys of `[table]`, one a line, replacing their earlier values.
    pub fn set(self, table: &str, lines: &str) -> Config {
        self.put(format!("[{table}]"), lines)
    }

    /// Adds text at the end as it is, such as a second `[[proxy]]`.
    pub fn append(mut self, toml: &str) -> Config {
        self.appendix += &format!("{toml}\n");
        self
    }

    fn put(mut self, header: String, lines: &str) -> Config {
        let known = self.tables.iter().position(|(existing, _)| *existing == header);
        let index = known.unwrap_or_else(|| {
            self.tables.push((header, Vec::new()));
            self.tables.len() - 1
        });
        let table = &mut self.tables[index].1;
        for line in lines.lines() {
            table.retain(|earlier| key_of(earlier) != key_of(line));
            table.push(line.trim().to_owned());
        }
        self
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (header, lines) in &self.tables {
            writeln!(f, "{header}\n{}", lines.join("\n"))?;
        }
        f.write_str(&self.appendix)
    }
}

fn key_of(line: &str) -> &str {
    line.split_once('=').map_or(line, |(key, _)| key).trim()
}
