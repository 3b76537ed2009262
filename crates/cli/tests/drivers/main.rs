//! Real drivers and tools with their default settings: the counts equal what each program did.

mod backups;
mod languages;
#[path = "../protocol/ledger.rs"]
mod ledger;
mod libpq;
mod poolers;
mod site;

/// In a network of their own, the tests also compare a tap's entries with the proxy's.
#[test]
fn a_tap_counts_what_the_proxy_counts() {
    pgtally_testkit::network::repeat_others_isolated();
}
