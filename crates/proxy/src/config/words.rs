//! Settings that are one of a few words.

use std::fmt;
use std::str::FromStr;

use super::error::{InvalidValue, invalid};

/// How the workers wait for sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Io {
    Auto,
    IoUring,
    Epoll,
}

/// libpq's `sslmode`, for the leg towards the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpstreamTls {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Which statements are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Track {
    Top,
    None,
}

macro_rules! spelled {
    ($type:ident { $($variant:ident = $word:literal),+ } $(, refusing $refused:literal: $reason:expr)?) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $($type::$variant => $word),+ })
            }
        }

        impl FromStr for $type {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, InvalidValue> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($word => Ok($type::$variant),)+
                    $($refused => invalid($reason),)?
                    _ => invalid(format!("{text:?} is not one of {}", [$($word),+].join(", "))),
                }
            }
        }
    };
}

spelled!(Io { Auto = "auto", IoUring = "io_uring", Epoll = "epoll" });

spelled!(UpstreamTls {
    Disable = "disable",
    Prefer = "prefer",
    Require = "require",
    VerifyCa = "verify-ca",
    VerifyFull = "verify-full"
});

spelled!(
    Track { Top = "top", None = "none" },
    refusing "all": "\"all\" is not possible: statements nested inside functions never cross the \
                     wire, so a proxy cannot see them; use \"top\""
);
