//! What a statement is for, as far as requests and transactions are told apart by it.

use crate::statement::Class;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It reads or writes rows.
    Data,
    /// It begins or ends a transaction or a savepoint.
    TransactionControl,
    /// `CREATE`, `ALTER`, `DROP` or `COMMENT`, but not of something temporary.
    SchemaChange,
    Other,
}

impl Role {
    /// `text` is normalised.
    pub(crate) fn of(class: Class, text: &str) -> Role {
        match class {
            Class::Select | Class::Write => Role::Data,
            Class::Begin => Role::TransactionControl,
            Class::Unknown => Role::Other,
            Class::Set | Class::Utility => Role::of_utility(text),
        }
    }

    fn of_utility(text: &str) -> Role {
        let mut words = text.split([' ', ';']).map(str::to_ascii_uppercase);
        let [first, second] = [(); 2].map(|()| words.next().unwrap_or_default());
        match (&*first, &*second) {
            ("COMMIT" | "END" | "ROLLBACK" | "ABORT" | "RELEASE", _)
            | ("SET" | "PREPARE", "TRANSACTION") => Role::TransactionControl,
            ("CREATE", "TEMP" | "TEMPORARY" | "LOCAL") => Role::Other,
            ("CREATE" | "ALTER" | "DROP" | "COMMENT", _) => Role::SchemaChange,
            _ => Role::Other,
        }
    }
}
