//! Records a session's events as statistics.

use pgtally_session::{Block, Event, Role, Statement};
use pgtally_sql::Tags;
use pgtally_stats::internal::{Call, Ended};
use pgtally_stats::units::MILLISECOND;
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
    /// The figures of the transaction that is about to end.
    pub block: Option<Block>,
}

impl Account {
    pub fn record(&mut self, event: Event<'_>, now: u64, recorder: &mut Recorder) {
        let no_tags = Tags::default();
        match event {
            Event::Call(call) => {
                self.held.add(&call, now);
                recorder.count_call(&mut self.client, &counted(&call, &no_tags, now));
            }
            Event::Batch(batch) => {
                self.held.last_finished = now;
                recorder.count_batch(&mut self.client, &counted(&batch, &no_tags, now));
            }
            Event::IdleInTransaction { after, nanos } => {
                // It matters only for long pauses, and most are a turn of the network.
                let is_migration = nanos > MILLISECOND && self.held.has_changed_the_schema();
                recorder.count_idle(&mut self.client, query(after), nanos, is_migration, now);
            }
            Event::TransactionBlock(block) => self.block = Some(block),
            Event::TransactionEnded { committed } => {
                self.traffic.commits += u64::from(committed);
                self.traffic.rollbacks += u64::from(!committed);
                if self.block.is_some() {
                    self.count_block(committed, now, recorder);
                }
                self.end_transaction();
            }
            Event::Application(name) => {
                self.client.set_application(name);
                self.identity.application = name.into();
            }
            _ => {}
        }
    }

    /// Also for one whose end may have been missed.
    #[inline]
    pub fn end_transaction(&mut self) {
        self.held.end_transaction();
        self.client.end_transaction();
    }

    #[inline(never)]
    fn count_block(&mut self, committed: bool, now: u64, recorder: &mut Recorder) {
        let Some(block) = self.block.take() else { return };
        let mut ended = Ended::new(now, block.nanos, committed);
        (ended.idle_nanos, ended.round_trips) = (block.idle_nanos, block.round_trips);
        ended.has_more_statements = self.held.has_more;
        recorder.count_transaction(&self.client, &ended, self.held.used());
    }
}

fn counted<'a>(call: &pgtally_session::Call<'a>, no_tags: &'a Tags, now: u64) -> Call<'a> {
    let tally = call.tally;
    let mut counted = Call::new(query(call.statement), call.tags.unwrap_or(no_tags), now);
    (counted.nanos, counted.plan_nanos) = (tally.nanos, tally.plan_nanos);
    (counted.shared_time, counted.rows) = (tally.shared_time, tally.rows);
    (counted.bytes_in, counted.bytes_out) = (tally.bytes_in, tally.bytes_out);
    (counted.error, counted.trace_id) = (call.error, call.trace_id);
    counted.request_id = call.request_id;
    counted.is_control = call.statement.role == Role::TransactionControl;
    counted.can_loop = call.statement.role == Role::Data && !call.is_fetch;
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
