use std::sync::Arc;

use pgtally_sql::{Fingerprint, Tags};

use crate::aggregate::Label;
use crate::evidence::LoopWatch;
use crate::scope::Scope;

/// One connection, as far as statistics know it.
#[derive(Debug)]
pub struct Client {
    pub(super) scope: Arc<Scope>,
    pub(super) application: Arc<Label>,
    pub(super) pid: Option<i32>,
    pub(super) loops: LoopWatch,
    pub(super) last: Option<LastCall>,
}

/// The latest call, which a further batch of its portal makes longer.
#[derive(Debug)]
pub(super) struct LastCall {
    pub fingerprint: Fingerprint,
    pub nanos: u64,
    pub weight: u64,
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

    pub(crate) fn new(scope: Arc<Scope>) -> Self {
        let application = Label::new("", Tags::default());
        Self { scope, application, pid: None, loops: LoopWatch::default(), last: None }
    }
}
