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

/// In a network of their own, the tests also compare a tap's entries with the proxy's.
#[test]
fn a_tap_counts_what_the_proxy_counts() {
    pgtally_testkit::network::repeat_others_isolated();
}
