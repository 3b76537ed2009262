//! The public items of release 0.1.0. Programs that were written against it compile as long as
//! this does, so no line of a crate's list may be changed or removed.

mod traits {
    pub use std::clone::Clone;
    pub use std::cmp::{Eq, Ord, PartialEq};
    pub use std::default::Default;
    pub use std::error::Error;
    pub use std::fmt::{Debug, Display};
    pub use std::hash::Hash;
    pub use std::marker::{Copy, Send, Sync};
    pub use std::ops::AddAssign;
    pub use std::str::FromStr;

    pub use serde::Serialize;
    pub use serde::de::DeserializeOwned;
}

fn any<T>() -> T {
    unreachable!("these checks are only compiled")
}

/// Type-checks statements without running them.
macro_rules! compiles {
    ($($statements:tt)*) => {
        const _: () = _ = async || { $($statements)* };
    };
}

macro_rules! constants {
    ($($type:ty: $($name:path),+;)*) => {
        compiles! { $($(let _: $type = $name;)+)* }
    };
}

macro_rules! traits {
    ($($type:ty: $($trait:ident),+;)*) => {
        compiles! { $({
            fn implements<T: $(crate::traits::$trait +)+>() {}
            implements::<$type>();
        })* }
    };
}

macro_rules! functions {
    ($($($name:ident)::+($($input:ty),*) -> $output:ty;)*) => {
        compiles! { $(let _: $output = $($name)::+($(crate::any::<$input>()),*);)* }
    };
}

macro_rules! async_functions {
    ($($($name:ident)::+($($input:ty),*) -> $output:ty;)*) => {
        compiles! { $(let _: $output = $($name)::+($(crate::any::<$input>()),*).await;)* }
    };
}

/// Structs that can gain fields.
macro_rules! fields {
    ($($name:ident { $($field:tt: $type:ty),+ })*) => {
        compiles! { $($(let _: $type = crate::any::<$name>().$field;)+)* }
    };
}

/// Structs that a program can build, and that therefore gain no field.
macro_rules! all_fields {
    ($($name:ident { $($field:tt: $type:ty),+ })*) => {
        compiles! { $(_ = $name { $($field: crate::any::<$type>()),+ };)* }
    };
}

/// Those that end in `_` can gain variants.
macro_rules! enums {
    ($($type:ty { $($variant:pat),+ })*) => {
        compiles! { $(match crate::any::<$type>() { $($variant => {})+ })* }
    };
}

mod proxy;
mod session;
mod sql;
mod stats;
mod wire;
