//! Turns the bytes of connections into statistics, and says what each connection is doing.
//!
//! This crate is internal to pgtally: any release may change it.
//!
//! A thread has one [`Observer`], and a [`Connection`] for each connection that it follows. Nothing
//! here has a socket, a runtime or a clock. Times are nanoseconds since the Unix epoch, given by
//! the caller, so recorded traffic is read like live traffic:
//!
//! ```
//! use pgtally_observe::{Identity, Observer, Side, open_pauses};
//! use pgtally_stats::Registry;
//!
//! let registry = Registry::new(Default::default(), 0);
//! let mut observer = Observer::new(Default::default(), Default::default(), &registry, 1);
//! let mut connection = observer.open(Identity::new("main".into(), "shop", "app"), 0);
//! observer.saw(&mut connection, Side::Client, b"Q\0\0\0\x0aBEGIN\0", 1_000);
//! observer.saw(&mut connection, Side::Server, b"C\0\0\0\x0aBEGIN\0Z\0\0\0\x05T", 2_000);
//!
//! let an_hour_later = 3_600_000_000_000;
//! let activity = observer.activity([&mut connection], an_hour_later);
//! let mut snapshot = registry.snapshot(an_hour_later);
//! snapshot.add_pauses(open_pauses(activity, observer.settings()));
//! assert_eq!((snapshot.totals().calls, snapshot.findings().len()), (1, 1));
//! ```
#![forbid(unsafe_code)]

mod account;
mod activity;
mod identity;
mod observer;
mod reading;
mod source;
mod summary;
mod throttle;
mod work;

pub use activity::{Activity, State, open_pauses};
pub use identity::{Identity, Side, describe_client};
pub use observer::{Connection, Observer};
pub use source::{Source, Sources};
pub use summary::{Summary, Traffic};
pub use throttle::Throttle;
pub use work::{Holds, Step, Work};
