//! Scratch PostgreSQL servers, proxies and scripted conversations for tests.
