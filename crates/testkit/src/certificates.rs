//! Throw-away certificates.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// A certificate authority. Its file lasts as long as this value.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

/// A certificate and its key. Their files last as long as this value.
#[derive(Debug)]
pub struct Leaf {
    folder: TempDir,
}

impl Authority {
    pub fn new() -> Authority {
        let folder = TempDir::new().expect("a temporary folder");
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let name = format!("Test authority {}", folder.path().display());
        params.distinguished_name.push(DnType::CommonName, name);
        let key = KeyPair::generate().expect("a key");
        let issuer = CertifiedIssuer::self_signed(params, key).expect("a self-signed certificate");
        let authority = Authority { issuer, folder };
        fs::write(authority.certificate(), authority.issuer.pem()).expect("a writable folder");
        authority
    }

    /// The PEM file to trust.
    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("ca.crt")
    }

    /// A certificate for `localhost`, `127.0.0.1` and `::1`.
    pub fn localhost(&self) -> Leaf {
        self.issue(&["localhost", "127.0.0.1", "::1"])
    }

    /// A certificate for host names and IP addresses; the first is its common name.
    pub fn issue(&self, names: &[&str]) -> Leaf {
        let owned: Vec<String> = names.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(owned).expect("valid names");
        params.distinguished_name.push(DnType::CommonName, names[0]);
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().expect("a key");
        let certificate = params.signed_by(&key, &self.issuer).expect("a signed certificate");
        let leaf = Leaf { folder: TempDir::new().expect("a temporary folder") };
        fs::write(leaf.certificate(), certificate.pem()).expect("a writable folder");
        fs::write(leaf.key(), key.serialize_pem()).expect("a writable folder");
        fs::set_permissions(leaf.key(), Permissions::from_mode(0o600)).expect("our own file");
        leaf
    }
}

impl Leaf {
    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("leaf.crt")
    }

    pub fn key(&self) -> PathBuf {
        self.folder.path().join("leaf.key")
    }

    pub fn certificate_pem(&self) -> String {
        fs::read_to_string(self.certificate()).expect("the certificate's file")
    }

    pub fn key_pem(&self) -> String {
        fs::read_to_string(self.key()).expect("the key's file")
    }
}

impl Default for Authority {
    fn default() -> Authority {
        Authority::new()
    }
}
