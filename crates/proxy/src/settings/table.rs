//! What a table of the file is made of, and the macros that declare one.

use pgtally_relay::InvalidValue;

use super::value::Value;

pub(super) trait Table: Sized + 'static {
    /// Empty at the top level.
    const NAME: &'static str;
    const KEYS: &'static [Key<Self>];
}

pub(super) struct Key<T> {
    pub name: &'static str,
    pub read: fn(&mut T, Value<'_>) -> Result<(), InvalidValue>,
    pub show: fn(&T) -> String,
    pub reloads: bool,
}

/// Declares a struct, its defaults and its keys. A line is `key: Type = default, reader;`, with
/// `, needs_restart` before the semicolon if a reload cannot change it. Fields that are no keys
/// follow `with`, and start at their type's default.
macro_rules! table {
    (
        $type:ident = $name:literal {
            $($(#[$doc:meta])* $key:ident: $kind:ty = $default:expr, $read:expr $(, $restart:ident)?;)+
        }
        $(with { $($(#[$field_doc:meta])* $field:ident: $field_kind:ty,)+ })?
    ) => {
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $type {
            $($(#[$doc])* pub $key: $kind,)+
            $($($(#[$field_doc])* pub $field: $field_kind,)+)?
        }

        impl Default for $type {
            fn default() -> Self {
                $type { $($key: $default,)+ $($($field: Default::default(),)+)? }
            }
        }

        keys!($type = $name { $($key: $read $(, $restart)?;)+ });
    };
}

/// Declares the keys of a struct that has its fields and defaults in the crate that uses them.
macro_rules! keys {
    ($type:ident = $name:literal { $($key:ident: $read:expr $(, $restart:ident)?;)+ }) => {
        impl Table for $type {
            const NAME: &'static str = $name;
            const KEYS: &'static [Key<Self>] = &[$(Key {
                name: stringify!($key),
                read: |table, value| {
                    let read: fn(Value<'_>) -> Result<_, InvalidValue> = $read;
                    read(value).map(|setting| table.$key = setting)
                },
                show: |table| table.$key.show(),
                reloads: stringify!($($restart)?).is_empty(),
            }),+];
        }
    };
}

pub(super) use {keys, table};

pub(super) fn full_key(section: &str, key: &str) -> String {
    if section.is_empty() { key.to_owned() } else { format!("{section}.{key}") }
}
