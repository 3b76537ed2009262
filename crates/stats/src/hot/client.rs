use std::ops::Range;
use std::sync::Arc;

use pgtally_sql::{Fingerprint, Tags};

use super::callers::Labels;
use crate::aggregate::Label;
use crate::call::Call;
use crate::requests::Request;
use crate::scope::Scope;

/// One connection, as far as statistics know it.
#[derive(Debug)]
pub struct Client {
    pub(super) scope: Arc<Scope>,
    application: Arc<Label>,
    /// Of the latest call.
    pub(super) label: Arc<Label>,
    /// Of the first call of the open transaction that had tags.
    pub(super) transaction_label: Option<Arc<Label>>,
    pub(super) pid: Option<i32>,
    /// The request of its calls that have no id.
    pub(super) request: Request,
    pub(super) last: Option<LastCall>,
    /// The time that the latest calls that finished together have shared so far.
    shared: Range<u64>,
}

/// The latest call, which a further batch of its portal makes longer.
#[derive(Debug)]
pub(super) struct LastCall {
    pub fingerprint: Fingerprint,
    pub nanos: u64,
    pub weight: u64,
    pub has_failed: bool,
}

impl Client {
    /// Names the application that later calls count for.
    pub fn set_application(&mut self, name: &str) {
        if *self.application.application != *name {
            self.application = Label::new(name, Tags::default());
        }
    }

    /// Names the server's process in the samples of later calls.
    pub fn set_pid(&mut self, pid: Option<i32>) {
        self.pid = pid;
    }

    #[doc(hidden)]
    pub fn scope(&self) -> &Arc<Scope> {
        &self.scope
    }

    #[doc(hidden)]
    pub fn transaction_label(&self) -> Option<&Label> {
        self.transaction_label.as_deref()
    }

    #[doc(hidden)]
    #[inline]
    pub fn end_transaction(&mut self) {
        self.transaction_label = None;
    }

    pub(crate) fn new(scope: Arc<Scope>) -> Self {
        let application = Label::new("", Tags::default());
        let (label, request) = (Arc::clone(&application), Request::default());
        Self {
            scope,
            application,
            label,
            transaction_label: None,
            pid: None,
            request,
            last: None,
            shared: 0..0,
        }
    }

    /// When a call's time began to pass. Calls that finish together ran one after another, so
    /// their shares are laid end to end.
    #[inline]
    pub(super) fn start_of(&mut self, call: &Call<'_>) -> u64 {
        if !call.shared_time {
            return call.started();
        }
        let end = if self.shared.end == call.finished { self.shared.start } else { call.finished };
        self.shared = end.saturating_sub(call.nanos)..call.finished;
        self.shared.start
    }

    /// Sets the label for a call with `tags`.
    #[inline]
    pub(super) fn set_tags(&mut self, tags: &Tags, labels: &mut Labels) {
        if !tags.is_empty() || !Arc::ptr_eq(&self.label, &self.application) {
            self.change_label(tags, labels);
        }
    }

    #[inline(never)]
    fn change_label(&mut self, tags: &Tags, labels: &mut Labels) {
        if tags.is_empty() {
            return self.label = Arc::clone(&self.application);
        }
        let label = labels.with_tags(&self.application, tags);
        if self.label.hash != label.hash {
            self.label = Arc::clone(label);
        }
        self.transaction_label.get_or_insert_with(|| Arc::clone(label));
    }
}
