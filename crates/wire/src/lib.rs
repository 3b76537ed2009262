//! Frames the PostgreSQL wire protocol from chunks cut anywhere.
