//! The names in a certificate, and libpq's rules for matching a host against them.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::ServerName;
use x509_cert::der::asn1::Ia5String;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::certificate::{Certificate, Malformed};

pub(super) struct Names {
    alternative: Vec<GeneralName>,
    common: Option<String>,
}

impl Names {
    pub(super) fn of(leaf: &Certificate) -> Result<Names, Malformed> {
        Ok(Names {
            alternative: leaf.extension::<SubjectAltName>()?.unwrap_or_default().0,
            common: leaf.common_name().and_then(|name| String::from_utf8(name).ok()),
        })
    }

    /// The common name counts unless there is an alternative name of the host's own kind.
    pub(super) fn check(&self, host: &str, expected: &ServerName) -> Result<(), CertificateError> {
        let address = host.parse::<IpAddr>().ok();
        let has_kind = match address {
            Some(_) => self.addresses().next().is_some(),
            None => self.hosts().next().is_some(),
        };
        let texts = || self.hosts().chain(self.common.as_deref().filter(|_| !has_kind));
        // A final dot only keeps the resolver from searching, so the certificate need not have it.
        let spellings = [host, host.strip_suffix('.').unwrap_or(host)];
        if texts().any(|pattern| spellings.iter().any(|host| matches(pattern, host)))
            || self.addresses().any(|named| Some(named) == address)
        {
            return Ok(());
        }
        let hosts = texts().map(|name| format!("{name:?}"));
        let presented = hosts.chain(self.addresses().map(|address| address.to_string())).collect();
        Err(CertificateError::NotValidForNameContext { expected: expected.to_owned(), presented })
    }

    /// What an issuer's name constraints must allow. As in OpenSSL, that includes a common name
    /// which looks like a domain name, unless an alternative host name overrules it.
    pub(super) fn constrained(&self) -> Result<SubjectAltName, Malformed> {
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-_.*".contains(c);
        let common = self.common.as_deref().filter(|name| {
            self.hosts().next().is_none() && name.contains('.') && name.chars().all(in_name)
        });
        let mut names = self.alternative.clone();
        names.retain(|name| !matches!(name, GeneralName::DnsName(_)));
        for host in self.hosts().chain(common) {
            names.push(GeneralName::DnsName(Ia5String::new(host.trim_end_matches('.'))?));
        }
        Ok(SubjectAltName(names))
    }

    fn hosts(&self) -> impl Iterator<Item = &str> {
        self.alternative.iter().filter_map(|name| match name {
            GeneralName::DnsName(host) => Some(host.as_str()),
            _ => None,
        })
    }

    fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.alternative.iter().filter_map(|name| {
            let GeneralName::IpAddress(octets) = name else { return None };
            let v4 = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from)).ok()
        })
    }
}

/// A leading `*.` stands for exactly one label.
fn matches(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => pattern.eq_ignore_ascii_case(host),
    }
}
