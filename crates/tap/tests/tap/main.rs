mod files;
mod handshake;
mod live;
mod properties;
mod record;
mod tcp;
