//! Pairs PostgreSQL requests with their answers: bytes and times in, completed statements out.
//!
//! A [`Session`] follows one connection after its login. The sessions of a thread share one
//! [`Context`]. Times are nanoseconds on any clock that does not go back.
//!
//! ```
//! use pgtally_session::{Budgets, Context, Event, Session, Settings};
//!
//! let mut context = Context::new(Settings::default(), Budgets::default());
//! let mut session = Session::new(0, false);
//! let mut calls = Vec::new();
//! let mut sink = |event: Event<'_>| {
//!     if let Event::Call(call) = event {
//!         calls.push((call.statement.text.to_string(), call.tally.nanos));
//!     }
//! };
//! session.client_sent(b"Q\0\0\0\x0dSELECT 7\0", 100, &mut context, &mut sink)?;
//! session.server_sent(b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I", 350, &mut context, &mut sink)?;
//! assert_eq!(calls, [("SELECT $1".to_owned(), 250)]);
//! # Ok::<(), pgtally_session::Lost>(())
//! ```
#![forbid(unsafe_code)]

mod answers;
mod budget;
mod cache;
mod comments;
mod context;
mod cut;
mod dialect;
mod event;
mod exchange;
mod failures;
mod ledger;
mod name;
mod names;
mod proof;
mod reader;
mod ready;
mod recovery;
mod requests;
mod role;

mod search;
mod session;
mod statement;
mod status;
mod step;
mod transaction;
mod trial;
mod waiting;

pub use budget::Budgets;
pub use context::{Context, Settings};
pub use event::{Block, Call, Event, Lost, Sink, Tally};

pub use role::Role;
pub use session::{Sender, Session};
pub use statement::Statement;
pub use status::{State, Status};
pub use waiting::Waiting;
