//! A session, the messages to give it, and what it reported.

use pgtally_session::{Budgets, Context, Event, Lost, Session, Settings};

pub const SYNC: &[u8] = b"S\0\0\0\x04";
pub const FLUSH: &[u8] = b"H\0\0\0\x04";
pub const PARSED: &[u8] = b"1\0\0\0\x04";
pub const BOUND: &[u8] = b"2\0\0\0\x04";
pub const ROW: &[u8] = b"D\0\0\0\x06\0\0";
pub const SUSPENDED: &[u8] = b"s\0\0\0\x04";
pub const IDLE: &[u8] = b"Z\0\0\0\x05I";
pub const IN_TRANSACTION: &[u8] = b"Z\0\0\0\x05T";

pub fn message(tag: u8, body: &str) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()
}

pub fn query(sql: &str) -> Vec<u8> {
    message(b'Q', &format!("{sql}\0"))
}

pub fn parse(sql: &str) -> Vec<u8> {
    message(b'P', &format!("\0{sql}\0\0\0"))
}

pub fn execute() -> Vec<u8> {
    message(b'E', "\0\0\0\0\0")
}

pub fn bind_and_execute() -> Vec<u8> {
    [message(b'B', "\0\0\0\0\0\0\0\0"), execute()].concat()
}

pub fn extended(sql: &str) -> Vec<u8> {
    [parse(sql), bind_and_execute()].concat()
}

pub fn complete(tag: &str) -> Vec<u8> {
    message(b'C', &format!("{tag}\0"))
}

pub fn error(fields: &str) -> Vec<u8> {
    message(b'E', &format!("{}\0\0", fields.replace(' ', "\0")))
}

pub fn setting(name: &str, value: &str) -> Vec<u8> {
    message(b'S', &format!("{name}\0{value}\0"))
}

pub fn prepare(name: &str, sql: &str) -> Vec<u8> {
    message(b'P', &format!("{name}\0{sql}\0\0\0"))
}

pub fn run_prepared(name: &str) -> Vec<u8> {
    [message(b'B', &format!("\0{name}\0\0\0\0\0\0\0")), execute(), SYNC.to_vec()].concat()
}

pub struct Pair {
    pub session: Session,
    pub context: Context,
    /// Each call with its time.
    pub events: Vec<String>,
}

impl Pair {
    pub fn new() -> Pair {
        Pair::with(Settings::default(), Budgets::default())
    }

    pub fn with(settings: Settings, budgets: Budgets) -> Pair {
        let context = Context::new(settings, budgets);
        Pair { session: Session::new(0, false), context, events: Vec::new() }
    }

    pub fn try_client(&mut self, now: u64, messages: &[&[u8]]) -> Result<(), Lost> {
        let mut sink = |event: Event<'_>| self.events.extend(describe(event));
        self.session.client_sent(&messages.concat(), now, &mut self.context, &mut sink)
    }

    pub fn client(&mut self, now: u64, messages: &[&[u8]]) {
        self.try_client(now, messages).unwrap();
    }

    pub fn try_server(&mut self, now: u64, messages: &[&[u8]]) -> Result<(), Lost> {
        let mut sink = |event: Event<'_>| self.events.extend(describe(event));
        self.session.server_sent(&messages.concat(), now, &mut self.context, &mut sink)
    }

    pub fn server(&mut self, now: u64, messages: &[&[u8]]) {
        self.try_server(now, messages).unwrap();
    }

    /// A Query, and its answers up to a ReadyForQuery.
    pub fn ask(&mut self, sql: &str, answers: &[&[u8]]) {
        self.client(0, &[&query(sql)]);
        self.server(0, &[&answers.concat(), IDLE]);
    }

    /// The texts of the calls since the last look, each with its tags.
    pub fn calls(&mut self) -> Vec<String> {
        self.events.drain(..).map(|event| event.rsplit_once(": ").unwrap().0.to_owned()).collect()
    }

    pub fn close(mut self, now: u64) -> Vec<String> {
        let mut sink = |event: Event<'_>| self.events.extend(describe(event));
        self.session.close(now, &mut self.context, &mut sink);
        self.events
    }

    pub fn running(&mut self, now: u64) -> Option<String> {
        self.session.statement(now, &mut self.context).map(|statement| statement.text.to_string())
    }
}

fn describe(event: Event<'_>) -> Option<String> {
    let (call, more) = match event {
        Event::Call(call) => (call, ""),
        Event::Batch(batch) => (batch, "+"),
        Event::IdleInTransaction { after, nanos } => {
            return Some(format!("idle {nanos} after {}", after.text));
        }
        _ => return None,
    };
    let shared = if call.tally.shared_time { " shared" } else { "" };
    let plan = Some(call.tally.plan_nanos).filter(|&nanos| nanos > 0);
    let plan = plan.map(|nanos| format!(" plan {nanos}")).unwrap_or_default();
    let tags = call.tags.map(|tags| format!(" [{}]", tags.as_str())).unwrap_or_default();
    Some(format!("{}{tags}: {more}{}{shared}{plan}", call.statement.text, call.tally.nanos))
}
