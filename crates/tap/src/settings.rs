use std::net::IpAddr;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::packet::Server;

/// One `[[tap]]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TapSettings {
    /// The `upstream` label.
    pub name: String,
    pub interface: String,
    pub port: u16,
    pub host: Option<IpAddr>,
    /// The size of the kernel's rings together.
    pub buffer: ByteSize,
}

impl Default for TapSettings {
    fn default() -> Self {
        TapSettings {
            name: "main".to_owned(),
            interface: "any".to_owned(),
            port: 5432,
            host: None,
            buffer: ByteSize::mib(64),
        }
    }
}

impl TapSettings {
    pub fn server(&self) -> Server {
        Server { host: self.host, port: self.port }
    }
}
