//! Real drivers and tools with their default settings: the counts equal what each program did.

mod backups;
mod languages;
#[path = "../protocol/ledger.rs"]
mod ledger;
mod libpq;
mod poolers;
mod site;
