//! Records a session's events as statistics.

use pgtally_session::{Event, Statement};
use pgtally_sql::Tags;
use pgtally_stats::{Call, Client, Query, Recorder};

use crate::identity::Identity;
use crate::summary::Traffic;

/// Whom a connection's calls are counted for.
pub(crate) struct Account {
    pub identity: Identity,
    pub traffic: Traffic,
    pub client: Client,
}

impl Account {
    pub fn record(&mut self, event: Event<'_>, now: u64, recorder: &mut Recorder) {
        let no_tags = Tags::default();
        match event {
            Event::Call(call) => recorder.record(&mut self.client, &counted(&call, &no_tags, now)),
            Event::Batch(batch) => {
                recorder.extend(&mut self.client, &counted(&batch, &no_tags, now))
            }
            Event::IdleInTransaction { after, nanos } => {
                recorder.idle_in_transaction(&mut self.client, query(after), nanos, now);
            }
            Event::TransactionEnded { committed: true } => self.traffic.commits += 1,
            Event::TransactionEnded { committed: false } => self.traffic.rollbacks += 1,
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
    Call {
        query: query(call.statement),
        tags: call.tags.unwrap_or(no_tags),
        finished: now,
        nanos: tally.nanos,
        plan_nanos: tally.plan_nanos,
        shared_time: tally.shared_time,
        rows: tally.rows,
        bytes_in: tally.bytes_in,
        bytes_out: tally.bytes_out,
        error: call.error,
    }
}

fn query(statement: &Statement) -> Query<'_> {
    Query {
        fingerprint: statement.fingerprint,
        text: &statement.text,
        truncated: statement.truncated,
        is_select: statement.is_select(),
    }
}
