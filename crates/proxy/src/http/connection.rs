//! One request per connection, bounded in time and in the memory that its answer holds.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::ConnectInfo;
use axum::http::header::CONTENT_LENGTH;
use axum::http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::sync::Notify;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REQUEST_BYTES: usize = 32 << 10;
const MAX_UNSENT_BYTES: usize = 64 << 20;
/// A larger answer of the API is a download. Those are limited by their number, apart from all
/// other answers, so that no scrape ends a snapshot that is being read.
const DOWNLOAD_BYTES: usize = MAX_UNSENT_BYTES / 4;
const MAX_DOWNLOADS: usize = 2;
/// Not counted, so that a health probe never cuts a large download short.
const SMALL_ANSWER_BYTES: usize = 256 << 10;

/// The answers that peers have not read yet.
#[derive(Default)]
pub(super) struct Unsent {
    answers: Queue,
    downloads: Queue,
}

/// Oldest first, each with the room that it takes.
#[derive(Default)]
struct Queue(Mutex<VecDeque<(Weak<Notify>, usize)>>);

pub(super) async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    router: Router,
    unsent: Arc<Unsent>,
) {
    let give_up = Arc::new(Notify::new());
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        let is_scrape = request.uri().path() == "/metrics";
        let (response, unsent, give_up) = (router.call(request), &unsent, &give_up);
        async move {
            let Ok(response) = response.await;
            unsent.add(give_up, length_of(&response), is_scrape);
            Ok::<_, Infallible>(response)
        }
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    tokio::select! {
        _ = connection => {}
        () = give_up.notified() => {}
        () = tokio::time::sleep(CONNECTION_TIMEOUT) => {}
    }
}

/// A body that is yet to be written has only the header to tell.
fn length_of(response: &Response<Body>) -> usize {
    let announced = || response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
    announced().unwrap_or(response.body().size_hint().lower() as usize)
}

impl Unsent {
    fn add(&self, give_up: &Arc<Notify>, length: usize, is_scrape: bool) {
        if length > DOWNLOAD_BYTES && !is_scrape {
            self.downloads.add(give_up, 1, MAX_DOWNLOADS);
        } else if length > SMALL_ANSWER_BYTES {
            self.answers.add(give_up, length, MAX_UNSENT_BYTES);
        }
    }
}

impl Queue {
    /// Counts an answer until its connection ends, and ends the oldest ones if there is no room.
    fn add(&self, give_up: &Arc<Notify>, length: usize, room: usize) {
        let mut answers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        answers.retain(|(connection, _)| connection.strong_count() > 0);
        let mut waiting: usize = answers.iter().map(|(_, length)| length).sum();
        while waiting + length > room
            && let Some((oldest, oldest_length)) = answers.pop_front()
        {
            oldest.upgrade().inspect(|connection| connection.notify_one());
            waiting -= oldest_length;
        }
        answers.push_back((Arc::downgrade(give_up), length));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_oldest_unread_answers_make_room() {
        let unsent = Unsent::default();
        let connections: Vec<Arc<Notify>> = (0..6).map(|_| Arc::default()).collect();
        unsent.add(&Arc::default(), MAX_UNSENT_BYTES, true);
        for connection in &connections {
            unsent.add(connection, MAX_UNSENT_BYTES / 4, false);
        }
        unsent.add(&Arc::default(), "ok".len(), false);
        let ended: Vec<_> =
            connections.iter().map(|c| c.notified().now_or_never().is_some()).collect();
        assert_eq!(ended, [true, true, false, false, false, false]);
    }

    #[test]
    fn only_later_downloads_end_a_download() {
        let (unsent, connections) = (Unsent::default(), [(); 4].map(|()| Arc::<Notify>::default()));
        for (connection, is_scrape) in connections.iter().zip([false, true, false, false]) {
            assert!(connections[0].notified().now_or_never().is_none());
            unsent.add(connection, 5 * MAX_UNSENT_BYTES, is_scrape);
        }
        assert!(connections[0].notified().now_or_never().is_some());
    }
}
