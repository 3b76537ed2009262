//! The demo, test and bench commands.

fn main() {}
