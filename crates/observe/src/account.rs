//! Records a session's events as statistics.

use pgtally_session::{Event, Statement};
use pgtally_sql::Tags;
use pgtally_stats::internal::Call;
use pgtally_stats::{Client, Query, Recorder};

use crate::identity::Identity;
use crate::summary::Traffic;
use crate::work::Held;

/// Whom a connection's calls are counted for.
pub(crate) struct Account {
    pub identity: Identity,
    pub traffic: Traffic,
    pub client: Client,
    pub held: Held,
}

impl Account {
    pub fn record(&mut self, event: Event<'_>, now: u64, recorder: &mut Recorder) {
        let no_tags = Tags::default();
        match event {
            Event::Call(call) => {
                self.held.add(call.statement, call.error.is_some(), call.tally.nanos, now);
                recorder.count_call(&mut self.client, &counted(&call, &no_tags, now));
            }
            Event::Batch(batch) => {
                self.held.last_finished = now;
                recorder.count_batch(&mut self.client, &counted(&batch, &no_tags, now));
            }
            Event::IdleInTransaction { after, nanos } => {
                recorder.idle_in_transaction(&mut self.client, query(after), nanos, now);
            }
            Event::TransactionEnded { committed } => {
                self.traffic.commits += u64::from(committed);
                self.traffic.rollbacks += u64::from(!committed);
                self.held.end_transaction();
            }
            Event::Application(name) => {
                self.client.set_application(name);
                self.identity.application = name.into();
            }
            _ => {}
        }
    }
}

fn counted<'a>(call: &pgtally_session::Call<'a>, no_tags: &'a Tags, now: u64) -> Call<'a> {
    let tally = call.tally;
    let mut counted = Call::new(query(call.statement), call.tags.unwrap_or(no_tags), now);
    (counted.nanos, counted.plan_nanos) = (tally.nanos, tally.plan_nanos);
    (counted.shared_time, counted.rows) = (tally.shared_time, tally.rows);
    (counted.bytes_in, counted.bytes_out) = (tally.bytes_in, tally.bytes_out);
    (counted.error, counted.trace_id) = (call.error, call.trace_id);
    counted
}

fn query(statement: &Statement) -> Query<'_> {
    Query {
        fingerprint: statement.fingerprint,
        text: &statement.text,
        truncated: statement.truncated,
        is_select: statement.is_select(),
    }
}
