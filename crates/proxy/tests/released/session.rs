use std::rc::Rc;
use std::sync::Arc;

use pgtally_session::*;
use pgtally_sql::{Fingerprint, Folding, Tags};

traits! {
    Budgets: Clone, Debug, Default, Send, Sync;
    Settings: Clone, Debug, Default, Send, Sync;
    Call<'_>: Debug;
    Event<'_>: Debug;
    Lost: Copy, Eq, Error, Send, Sync;
    Statement: Debug, Send;
    Tally: AddAssign, Copy, Debug, Default, Eq, Send, Sync;
    State: Copy, Debug, Eq, Send, Sync;
    Status: Copy, Debug, Eq, Send, Sync;
}

functions! {
    Budgets::new(usize, usize) -> Budgets;
    Context::new(Settings, Budgets) -> Context;
    Context::configure(&mut Context, Settings) -> ();
    Context::settings(&Context) -> &Settings;
    Context::flush_offsets(&Context) -> &[usize];
    Settings::adds_flushes(&Settings) -> bool;
    Statement::is_select(&Statement) -> bool;
    Session::new(u64, bool) -> Session;
    Session::client_sent(&mut Session, &[u8], u64, &mut Context, &mut Sink<'_>) -> Result<(), Lost>;
    Session::server_sent(&mut Session, &[u8], u64, &mut Context, &mut Sink<'_>) -> Result<(), Lost>;
    Session::close(Session, u64, &mut Context, &mut Sink<'_>) -> ();
    Session::abandon(Session, &Context, &mut Sink<'_>) -> ();
    Session::status(&Session) -> Status;
    Session::is_between_transactions(&Session) -> bool;
    Session::statement(&mut Session, u64, &mut Context) -> Option<Rc<Statement>>;
}

all_fields! {
    Settings { track: bool, track_utility: bool, track_activity: bool, track_planning: bool,
        track_pipelines: bool, max_observed_bytes: usize, folding: Folding, tags: Vec<String> }
}

fields! {
    Call { statement: &Statement, tags: Option<&Tags>, tally: Tally, error: Option<[u8; 5]> }
    Statement { fingerprint: Fingerprint, text: Arc<str>, truncated: bool }
    Tally { nanos: u64, plan_nanos: u64, shared_time: bool, rows: u64, bytes_in: u64,
        bytes_out: u64 }
    Status { state: State, since: u64, transaction_since: Option<u64>, streaming: bool }
}

enums! {
    Event<'_> { Event::Call(_), Event::Batch(_), Event::IdleInTransaction { after: _, nanos: _ },
        Event::TransactionEnded { committed: _ }, Event::Application(_), _ }
    Lost { Lost::Invalid(_), Lost::UnknownRequest(_), Lost::UnexpectedAnswer(_),
        Lost::Limit { what: _, limit: _ }, Lost::Budget { what: _, bytes: _ }, _ }
    State { State::Active, State::Idle, State::IdleInTransaction, State::IdleInTransactionAborted }
}
