//! Pairs PostgreSQL requests with their answers: bytes and times in, completed statements out.
