//! A server that takes any password and answers every statement at once, with one row.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::framing::{Framer, put};

/// The one Query that gets more: `rows` rows of `width` bytes.
pub fn stream_query(rows: usize, width: usize) -> String {
    format!("{STREAM}{rows}, {width})")
}

pub async fn serve(listener: std::net::TcpListener) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        tokio::spawn(converse(listener.accept().await?.0));
    }
}

const STREAM: &str = "SELECT * FROM stream(";
const BUFFER: usize = 64 * 1024;
const SSL_REQUEST: u32 = 80877103;
const CLEARTEXT_PASSWORD: u32 = 3;
/// One text column named `value`.
const ROW_DESCRIPTION: &[u8] = b"\0\x01value\0\0\0\0\0\0\0\0\0\0\x19\xff\xff\xff\xff\xff\xff\0\0";
const PARAMETERS: [&str; 6] = [
    "server_version\u{0}18.0\0",
    "server_encoding\0UTF8\0",
    "client_encoding\0UTF8\0",
    "standard_conforming_strings\0on\0",
    "DateStyle\0ISO, MDY\0",
    "TimeZone\0UTC\0",
];

async fn converse(mut socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    start_up(&mut socket).await?;
    let mut framer = Framer::default();
    let (mut input, mut out) = (Vec::with_capacity(BUFFER), Vec::new());
    while socket.read_buf(&mut input).await? > 0 {
        let mut stream = None;
        framer.feed(&input, |kind, start| match (kind, stream_size(start)) {
            (b'Q', Some(size)) => stream = Some(size),
            _ => answer(kind, &mut out),
        });
        if let Some((rows, width)) = stream {
            send_rows(&mut socket, rows, width).await?;
            put(&mut out, b'C', format!("SELECT {rows}\0").as_bytes());
            put(&mut out, b'Z', b"I");
        }
        socket.write_all(&out).await?;
        input.clear();
        out.clear();
    }
    Ok(())
}

async fn start_up(socket: &mut TcpStream) -> io::Result<()> {
    let mut length = socket.read_u32().await?;
    if socket.read_u32().await? == SSL_REQUEST {
        socket.write_all(b"N").await?;
        length = socket.read_u32().await?;
        socket.read_u32().await?;
    }
    let mut parameters = (&mut *socket).take(length.saturating_sub(8).into());
    tokio::io::copy(&mut parameters, &mut tokio::io::sink()).await?;
    let mut challenge = Vec::new();
    put(&mut challenge, b'R', &CLEARTEXT_PASSWORD.to_be_bytes());
    socket.write_all(&challenge).await
}

fn answer(kind: u8, out: &mut Vec<u8>) {
    let one_row = |out: &mut Vec<u8>| {
        put(out, b'D', b"\0\x01\0\0\0\x011");
        put(out, b'C', b"SELECT 1\0");
    };
    match kind {
        b'p' => {
            put(out, b'R', &[0; 4]);
            for parameter in PARAMETERS {
                put(out, b'S', parameter.as_bytes());
            }
            put(out, b'K', &rand::random::<u64>().to_be_bytes());
            put(out, b'Z', b"I");
        }
        b'Q' => {
            put(out, b'T', ROW_DESCRIPTION);
            one_row(out);
            put(out, b'Z', b"I");
        }
        b'P' => put(out, b'1', b""),
        b'B' => put(out, b'2', b""),
        b'C' => put(out, b'3', b""),
        b'D' => put(out, b'T', ROW_DESCRIPTION),
        b'E' => one_row(out),
        b'S' => put(out, b'Z', b"I"),
        _ => {}
    }
}

fn stream_size(query: &[u8]) -> Option<(usize, usize)> {
    let arguments = str::from_utf8(query.strip_prefix(STREAM.as_bytes())?).ok()?;
    let (rows, width) = arguments.split_once(')')?.0.split_once(", ")?;
    Some((rows.parse().ok()?, width.parse().ok()?))
}

async fn send_rows(socket: &mut TcpStream, mut rows: usize, width: usize) -> io::Result<()> {
    let (mut description, mut row) = (Vec::new(), Vec::new());
    put(&mut description, b'T', ROW_DESCRIPTION);
    socket.write_all(&description).await?;
    put(&mut row, b'D', &[&[0, 1][..], &(width as u32).to_be_bytes(), &vec![b'x'; width]].concat());
    let rows_per_block = BUFFER.div_ceil(row.len());
    let block = row.repeat(rows_per_block);
    while rows > 0 {
        let sent = rows.min(rows_per_block);
        socket.write_all(&block[..sent * row.len()]).await?;
        rows -= sent;
    }
    Ok(())
}
