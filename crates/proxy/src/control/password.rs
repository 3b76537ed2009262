//! The console's password.

use std::fmt;

use async_trait::async_trait;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, gen_salted_password};
use pgwire::api::auth::{self, AuthSource, LoginInfo};
use pgwire::error::PgWireResult;

/// Salted once, so that a login costs the proxy next to nothing.
#[derive(Clone)]
pub(crate) struct Password {
    salt: [u8; 16],
    salted: Vec<u8>,
}

impl Password {
    pub fn new(password: &str) -> Password {
        let salt: [u8; 16] = rand::random();
        Password { salt, salted: gen_salted_password(password, &salt, SCRAM_ITERATIONS) }
    }
}

#[async_trait]
impl AuthSource for Password {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<auth::Password> {
        Ok(auth::Password::new(Some(self.salt.to_vec()), self.salted.clone()))
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}
