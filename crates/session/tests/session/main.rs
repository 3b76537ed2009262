//! Conversations that need no server, on a simulated clock.

mod budgets;
mod comments;
mod cuts;
mod pair;
mod recovery;
mod timing;
