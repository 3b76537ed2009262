//! JSON that is written as fast as the peer reads it.
//!
//! Statements share their text with the entries, so the whole answer would be the only copy of it,
//! and the largest allocation of the process.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Serialize;
use tokio::sync::mpsc;

const PIECE_BYTES: usize = 32 << 10;

pub(super) struct LargeJson<T> {
    value: T,
    length: usize,
}

impl<T: Serialize> LargeJson<T> {
    /// Takes as long as writing `value` does.
    pub fn measure(value: T) -> Self {
        let mut counter = Counter(0);
        serde_json::to_writer(&mut counter, &value).expect("all keys are strings");
        Self { value, length: counter.0 }
    }
}

impl<T: Serialize + Send + 'static> IntoResponse for LargeJson<T> {
    fn into_response(self) -> Response {
        let Self { value, length } = self;
        let (sender, mut receiver) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            let mut pieces = BufWriter::with_capacity(PIECE_BYTES, Pieces(sender));
            // It fails only if the peer has left.
            serde_json::to_writer(&mut pieces, &value)?;
            pieces.flush()
        });
        let pieces = futures::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|piece| piece.map(Ok::<_, Infallible>))
        });
        let headers = [
            (header::CONTENT_TYPE, "application/json".to_owned()),
            (header::CONTENT_LENGTH, length.to_string()),
        ];
        (headers, Body::from_stream(pieces)).into_response()
    }
}

struct Counter(usize);

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Pieces(mpsc::Sender<Bytes>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Bytes::copy_from_slice(bytes)).or(Err(io::ErrorKind::BrokenPipe))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_pieces_make_up_the_announced_length() {
        let value = vec!["a \"quoted\" 語".repeat(300); 100];
        let expected = serde_json::to_vec(&value).unwrap();
        let (head, body) = LargeJson::measure(value).into_response().into_parts();
        assert_eq!(head.headers[header::CONTENT_LENGTH], expected.len().to_string());
        assert_eq!(axum::body::to_bytes(body, usize::MAX).await.unwrap(), expected);
    }
}
