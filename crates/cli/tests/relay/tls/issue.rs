//! Certificates of every kind from OpenSSL's own tool, including those that it should not issue.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use pgtally_testkit::run;
use tempfile::TempDir;

pub const AUTHORITY: &str = "basicConstraints = critical, CA:TRUE";

#[derive(Clone, Copy)]
pub struct Request {
    pub subject: &'static str,
    /// The argument of `openssl req -newkey`, and any options.
    pub key: &'static str,
    pub extensions: &'static str,
    pub years: [u16; 2],
    pub serial: &'static str,
    /// Options of `openssl ca`.
    pub signing: &'static str,
}

pub const LEAF: Request = Request {
    subject: "/CN=db.example.test",
    key: "ec -pkeyopt ec_paramgen_curve:P-256",
    extensions: "subjectAltName = DNS:db.example.test",
    years: [2020, 2099],
    serial: "01",
    signing: "-md sha256",
};
pub const ROOT: Request = Request { subject: "/CN=Root", extensions: AUTHORITY, ..LEAF };

pub struct Issued(TempDir);

impl Request {
    /// Self-signed without an issuer.
    pub fn issue(&self, issuer: Option<&Issued>) -> Issued {
        let issued = Issued(TempDir::new().unwrap());
        let write = |name, text: &str| fs::write(issued.0.path().join(name), text).unwrap();
        let settings = "[ca]\ndefault_ca = own\n[own]\ndatabase = index\nserial = serial\n\
                        new_certs_dir = .\npolicy = any\n[any]\ncommonName = optional\n\
                        organizationName = optional\n";
        write("settings", settings);
        write("index", "");
        write("serial", self.serial);
        write("extensions", self.extensions);
        let openssl = |arguments: String| {
            let mut command = Command::new("openssl");
            command.args(arguments.split_whitespace()).current_dir(&issued.0);
            command
        };
        let request = format!("req -new -nodes -keyout key -out request -newkey {}", self.key);
        run(openssl(request).args(["-subj", self.subject]));

        let [from, to] = self.years;
        let mut sign = openssl(format!(
            "ca -batch -notext -config settings -in request -out certificate \
             -startdate {from}0101000000Z -enddate {to}0101000000Z {}",
            self.signing
        ));
        if !self.extensions.is_empty() {
            sign.args(["-extfile", "extensions"]);
        }
        match issuer {
            Some(issuer) => {
                sign.arg("-cert").arg(issuer.certificate()).arg("-keyfile").arg(issuer.key())
            }
            None => sign.args(["-selfsign", "-keyfile", "key"]),
        };
        run(&mut sign);
        issued
    }
}

impl Issued {
    pub fn certificate(&self) -> PathBuf {
        self.0.path().join("certificate")
    }

    pub fn key(&self) -> PathBuf {
        self.0.path().join("key")
    }
}
