//! Conversations with a real server, message by message, and what the proxy counts for each.

mod copy;
mod endings;
mod extended;
mod leaks;
mod ledger;
mod names;
mod portals;
mod random;
mod rig;
mod simple;
mod timing;
mod unprompted;
