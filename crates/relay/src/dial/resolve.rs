//! Looks host names up on threads of their own.
//!
//! A look-up cannot be cancelled, and takes half a minute when the name server is gone. In tokio's
//! pool of blocking threads, each login would take one more, and reloads and saves would queue.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::sync::watch;
use tokio::time::timeout;

/// For each name. More than one, so that a look-up that hangs does not hold up the logins that
/// come after the name server is back.
const MAX_THREADS: usize = 8;
/// How long the logins that arrive share a look-up that is under way.
const SHARED_FOR: Duration = Duration::from_secs(1);

/// For the whole process, since look-ups outlive the configuration that began them.
static UNDER_WAY: Mutex<BTreeMap<(String, u16), Lookups>> = Mutex::new(BTreeMap::new());

struct Lookups {
    threads: usize,
    newest: Instant,
    answers: watch::Sender<Option<Answer>>,
}

#[derive(Clone)]
struct Answer {
    asked: Instant,
    addresses: Result<Vec<SocketAddr>, Arc<io::Error>>,
}

/// In the resolver's order. It can be cancelled.
pub(super) async fn addresses(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = host.parse::<IpAddr>() {
        return Ok(vec![(address, port).into()]);
    }
    let arrived = Instant::now();
    loop {
        let mut answers = join((host.to_owned(), port))?;
        let Ok(Ok(())) = timeout(SHARED_FOR, answers.changed()).await else { continue };
        match answers.borrow().clone() {
            Some(Answer { addresses: Ok(addresses), .. }) => return Ok(addresses),
            // An older failure says nothing about the name server as it is now.
            Some(Answer { addresses: Err(cause), asked }) if asked + SHARED_FOR >= arrived => {
                return Err(io::Error::new(cause.kind(), cause));
            }
            _ => {}
        }
    }
}

/// Subscribes to the answers for a name, and starts a look-up if one is due.
fn join(name: (String, u16)) -> io::Result<watch::Receiver<Option<Answer>>> {
    let (mut under_way, now) = (under_way(), Instant::now());
    if let Some(lookups) = under_way.get(&name)
        && (lookups.threads == MAX_THREADS || now < lookups.newest + SHARED_FOR)
    {
        return Ok(lookups.answers.subscribe());
    }
    let wanted = name.clone();
    thread::Builder::new().name("pgtally-lookup".into()).spawn(move || look_up(wanted, now))?;
    let first = || Lookups { threads: 0, newest: now, answers: watch::Sender::new(None) };
    let lookups = under_way.entry(name).or_insert_with(first);
    (lookups.threads, lookups.newest) = (lookups.threads + 1, now);
    Ok(lookups.answers.subscribe())
}

fn look_up(name: (String, u16), asked: Instant) {
    let addresses = name.to_socket_addrs().map(Iterator::collect).map_err(Arc::new);
    let mut under_way = under_way();
    let Some(lookups) = under_way.get_mut(&name) else { return };
    lookups.answers.send_replace(Some(Answer { asked, addresses }));
    lookups.threads -= 1;
    if lookups.threads == 0 {
        under_way.remove(&name);
    } else if lookups.newest == asked {
        // Only older look-ups are left, so the next login starts its own.
        lookups.newest = asked.checked_sub(SHARED_FOR).unwrap_or(asked);
    }
}

fn under_way() -> MutexGuard<'static, BTreeMap<(String, u16), Lookups>> {
    UNDER_WAY.lock().unwrap_or_else(PoisonError::into_inner)
}
