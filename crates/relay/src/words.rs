//! Settings that are one of a few words. `pgtally-proxy` has released these enums: add no variant.

/// Why one value cannot be used. It never repeats an address, which might hold a password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(String);

pub fn invalid<T>(cause: impl Into<String>) -> Result<T, InvalidValue> {
    Err(InvalidValue(cause.into()))
}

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

/// Implements `Display` and `FromStr` from the word of each variant. It uses [`InvalidValue`] and
/// [`invalid`], which must be in scope.
#[macro_export]
macro_rules! spelled {
    ($type:ident { $($variant:ident = $word:literal),+ } $(, refusing $refused:literal: $reason:expr)?) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $($type::$variant => $word),+ })
            }
        }

        impl std::str::FromStr for $type {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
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
