use pgtally_wire::backend::{Authentication, CommandTag, ErrorFields, TransactionStatus};
use pgtally_wire::frontend::{Sql, Target};
use pgtally_wire::startup::{Packet, Parameters};
use pgtally_wire::*;

constants! {
    u8: backend::AUTHENTICATION, backend::BACKEND_KEY_DATA, backend::BIND_COMPLETE,
        backend::CLOSE_COMPLETE, backend::COMMAND_COMPLETE, backend::COPY_BOTH_RESPONSE,
        backend::COPY_DATA, backend::COPY_DONE, backend::COPY_IN_RESPONSE,
        backend::COPY_OUT_RESPONSE, backend::DATA_ROW, backend::EMPTY_QUERY_RESPONSE,
        backend::ERROR_RESPONSE, backend::FUNCTION_CALL_RESPONSE,
        backend::NEGOTIATE_PROTOCOL_VERSION, backend::NO_DATA, backend::NOTICE_RESPONSE,
        backend::NOTIFICATION_RESPONSE, backend::PARAMETER_DESCRIPTION, backend::PARAMETER_STATUS,
        backend::PARSE_COMPLETE, backend::PORTAL_SUSPENDED, backend::READY_FOR_QUERY,
        backend::ROW_DESCRIPTION, frontend::BIND, frontend::CLOSE, frontend::COPY_DATA,
        frontend::COPY_DONE, frontend::COPY_FAIL, frontend::DESCRIBE, frontend::EXECUTE,
        frontend::FLUSH, frontend::FUNCTION_CALL, frontend::PARSE, frontend::PASSWORD_MESSAGE,
        frontend::QUERY, frontend::SYNC, frontend::TERMINATE, startup::TLS_HANDSHAKE;
    &[u8]: frontend::FLUSH_MESSAGE, frontend::TERMINATE_MESSAGE;
    usize: startup::MAX_PACKET_BYTES, HEADER_BYTES;
}

traits! {
    CommandTag<'_>: Copy, Debug, Eq, Send, Sync;
    ErrorFields: Copy, Debug, Eq, Send, Sync;
    TransactionStatus: Copy, Debug, Eq, Send, Sync;
    Authentication<'_>: Clone, Debug, Eq, Send, Sync;
    Sql<'_>: Copy, Debug, Eq, Send, Sync;
    Target<u8>: Copy, Debug, Eq, Send, Sync;
    Packet<'_>: Clone, Debug, Eq, Send, Sync;
    Parameters<'_>: Clone, Debug, Default, Eq, Send, Sync;
    Framer: Debug, Default, Send, Sync;
    Message<'_>: Copy, Debug, Eq, Send, Sync;
    Invalid: Copy, Eq, Error, Send, Sync;
}

all_fields! {
    CommandTag { 0: &[u8] }
    ErrorFields { sqlstate: [u8; 5], fatal: bool, position: Option<usize> }
    Sql { bytes: &[u8], cut_short: bool }
    Parameters { user: &[u8], database: &[u8], application_name: &[u8], replication: bool }
    Message { tag: u8, body: &[u8], length: usize }
}

functions! {
    CommandTag::parse(&[u8]) -> Result<CommandTag<'_>, Invalid>;
    CommandTag::rows(CommandTag<'_>) -> Option<u64>;
    ErrorFields::parse(&[u8]) -> ErrorFields;
    backend::error_fields(&[u8]) -> _;
    TransactionStatus::parse(&[u8]) -> Result<TransactionStatus, Invalid>;
    Authentication::parse(&[u8]) -> Result<Authentication<'_>, Invalid>;
    backend::parameter_status(&[u8]) -> Result<(&[u8], &[u8]), Invalid>;
    backend::process_id(&[u8]) -> Result<i32, Invalid>;
    frontend::query(&[u8]) -> Sql<'_>;
    frontend::parse(&[u8]) -> Result<(&[u8], Sql<'_>), Invalid>;
    frontend::bind(&[u8]) -> Result<(&[u8], &[u8]), Invalid>;
    frontend::execute(&[u8]) -> Result<&[u8], Invalid>;
    frontend::target(&[u8]) -> Result<Target<&[u8]>, Invalid>;
    frontend::password_or_mechanism(&[u8]) -> Result<&[u8], Invalid>;
    Packet::parse(&[u8]) -> Result<Packet<'_>, Invalid>;
    startup::packet_length(&[u8]) -> Result<Option<usize>, Invalid>;
    startup::as_the_server_keeps(&[u8]) -> &[u8];
    Framer::next(&mut Framer, &mut &[u8], fn(u8) -> usize) -> Result<Option<Message<'_>>, Invalid>;
    Framer::at_boundary(&Framer) -> bool;
    Framer::held_bytes(&Framer) -> usize;
    Message::wire_bytes(&Message<'_>) -> usize;
    body_length(&[u8; 5]) -> Result<usize, Invalid>;
}

enums! {
    TransactionStatus { TransactionStatus::Idle, TransactionStatus::InTransaction,
        TransactionStatus::Failed }
    Authentication<'_> { Authentication::Ok, Authentication::CleartextPassword,
        Authentication::Md5Password, Authentication::Sasl { mechanisms: _ },
        Authentication::SaslContinue(_), Authentication::SaslFinal(_), Authentication::Other }
    Target<u8> { Target::Statement(_), Target::Portal(_) }
    Packet<'_> { Packet::SslRequest, Packet::GssEncRequest, Packet::CancelRequest { key: _ },
        Packet::StartupMessage(_) }
    Invalid { Invalid::Length, Invalid::Field, Invalid::StartupLength, Invalid::Version { major: _,
        minor: _ }, _ }
}
