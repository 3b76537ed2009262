//! A server that shows a good certificate, but does not have its key.

use std::io::Write;
use std::sync::Arc;

use pgtally_testkit::{Script, Startup};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, Signer, SigningKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, ServerConnection, SignatureAlgorithm, SignatureScheme};

use super::issue::{LEAF, Request};
use crate::stand_in::StandIn;
use crate::start;

#[derive(Clone, Debug)]
struct Forger(SignatureScheme);

impl SigningKey for Forger {
    fn choose_scheme(&self, _: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        Some(Box::new(self.clone()))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::RSA
    }
}

impl Signer for Forger {
    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        Ok(vec![7; 256])
    }

    fn scheme(&self) -> SignatureScheme {
        self.0
    }
}

#[test]
fn a_handshake_with_a_bad_signature_fails_even_require() {
    let stand_in = StandIn::new();
    let proxy = start(stand_in.config().proxy("upstream_tls = 'require'"));
    let rsa_pss_pss_sha256 = SignatureScheme::from(0x0809);
    for (key, version, scheme) in [
        ("rsa:2048", &TLS12, SignatureScheme::RSA_PKCS1_SHA256),
        ("rsa:2048", &TLS13, SignatureScheme::RSA_PSS_SHA256),
        ("rsa-pss", &TLS13, rsa_pss_pss_sha256),
    ] {
        let leaf = Request { key, ..LEAF }.issue(None);
        let chain = vec![CertificateDer::from_pem_file(leaf.certificate()).unwrap()];
        let identity = SingleCertAndKey::from(CertifiedKey::new(chain, Arc::new(Forger(scheme))));
        let config = ServerConfig::builder_with_provider(default_provider().into());
        let config = config.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
        let config = config.with_cert_resolver(Arc::new(identity));

        let mut client = Script::open(proxy.port());
        client.send(Startup::new().to_bytes());
        let (mut server, _) = stand_in.accept();
        server.write_all(b"S").unwrap();
        ServerConnection::new(Arc::new(config)).unwrap().complete_io(&mut server).unwrap_err();
        let refusal = client.until_closed().fails("08001").error().unwrap().field(b'M').unwrap();
        assert!(refusal.contains("BadSignature"), "{key}: {refusal}");
    }
}
