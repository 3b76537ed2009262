//! A certificate, decoded only as far as each check needs.
//!
//! Strict decoders refuse what OpenSSL takes, such as a long serial number or version 1, over
//! fields that no check reads.

use aws_lc_rs::digest;
use rustls::CertificateError;
use rustls::pki_types::UnixTime;
use x509_cert::der::asn1::{AnyRef, ObjectIdentifier};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519, rfc5912};
use x509_cert::der::{self, Decode, Encode, Tag, TagNumber, Tagged};
use x509_cert::ext::Extension;
use x509_cert::name::Name;
use x509_cert::spki::{AlgorithmIdentifierRef, SubjectPublicKeyInfoRef};
use x509_cert::time::Time;

/// Of RFC 5280, section 4.1.
const VERSION: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
const EXTENSIONS: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(3) };
const VERSION_3: &[u8] = b"\x02\x01\x02";

pub(super) struct Certificate<'a> {
    /// The part that the issuer signed.
    pub signed: AnyRef<'a>,
    signature_algorithm: AnyRef<'a>,
    signature: AnyRef<'a>,
    issuer: AnyRef<'a>,
    validity: AnyRef<'a>,
    subject: AnyRef<'a>,
    /// The SubjectPublicKeyInfo.
    pub key: AnyRef<'a>,
    extensions: Option<AnyRef<'a>>,
}

/// Anything that cannot be decoded.
pub(super) struct Malformed;

impl From<der::Error> for Malformed {
    fn from(_: der::Error) -> Malformed {
        Malformed
    }
}

impl From<Malformed> for rustls::Error {
    fn from(_: Malformed) -> rustls::Error {
        CertificateError::BadEncoding.into()
    }
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Result<Certificate<'a>, Malformed> {
        let [signed, signature_algorithm, signature] = Vec::<AnyRef>::from_der(der)?[..] else {
            return Err(Malformed);
        };
        let fields: Vec<AnyRef> = signed.decode_as()?;
        let has_version = fields.first().is_some_and(|field| field.tag() == VERSION);
        let [_serial, _algorithm, issuer, validity, subject, key, ref optional @ ..] =
            fields[usize::from(has_version)..]
        else {
            return Err(Malformed);
        };
        let extensions = optional.iter().find(|field| field.tag() == EXTENSIONS).copied();
        Ok(Certificate {
            signed,
            signature_algorithm,
            signature,
            issuer,
            validity,
            subject,
            key,
            extensions,
        })
    }

    pub(super) fn check_dates(&self, time: UnixTime) -> Result<(), rustls::Error> {
        let dates = self
            .validity
            .sequence(|dates| Ok::<_, der::Error>([Time::decode(dates)?, Time::decode(dates)?]));
        let dates = dates.map_err(Malformed::from)?;
        let [not_before, not_after] =
            dates.map(|date| UnixTime::since_unix_epoch(date.to_unix_duration()));
        if time < not_before {
            Err(CertificateError::NotValidYetContext { time, not_before }.into())
        } else if time > not_after {
            Err(CertificateError::ExpiredContext { time, not_after }.into())
        } else {
            Ok(())
        }
    }

    pub(super) fn names_as_issuer(&self, other: &Certificate) -> bool {
        self.issuer == other.subject
    }

    pub(super) fn extensions(&self) -> Result<Vec<Extension>, Malformed> {
        Ok(self.extensions.map_or(Ok(Vec::new()), |list| Vec::from_der(list.value()))?)
    }

    pub(super) fn extension<T>(&self) -> Result<Option<T>, Malformed>
    where
        T: AssociatedOid + for<'b> Decode<'b, Error = der::Error>,
    {
        let extensions = self.extensions()?;
        let found = extensions.iter().find(|extension| extension.extn_id == T::OID);
        Ok(found.map(|found| T::from_der(found.extn_value.as_bytes())).transpose()?)
    }

    /// The bytes of the first, whatever its string type, which is how libpq reads it.
    pub(super) fn common_name(&self) -> Option<Vec<u8>> {
        let subject: Name = self.subject.decode_as().ok()?;
        let first = subject.iter().find(|attribute| attribute.oid == rfc4519::COMMON_NAME)?;
        Some(first.value.value().to_vec())
    }

    pub(super) fn public_key(&self) -> Result<SubjectPublicKeyInfoRef<'a>, Malformed> {
        Ok(self.key.decode_as()?)
    }

    /// The same certificate as version 3, with other extensions. Its signature no longer fits.
    pub(super) fn with_extensions(
        &self,
        extensions: &Vec<Extension>,
    ) -> Result<Vec<u8>, Malformed> {
        let list = extensions.to_der()?;
        let mut fields = vec![
            AnyRef::new(VERSION, VERSION_3)?,
            AnyRef::new(Tag::Integer, &[1])?,
            self.signature_algorithm,
            self.issuer,
            self.validity,
            self.subject,
            self.key,
        ];
        fields.extend((!extensions.is_empty()).then_some(AnyRef::new(EXTENSIONS, &list)?));
        let signed = fields.to_der()?;
        Ok([AnyRef::from_der(&signed)?, self.signature_algorithm, self.signature].to_der()?)
    }

    /// The digest that the issuer signed. RSA-PSS names it in its first parameter.
    fn signature_digest(&self) -> Option<ObjectIdentifier> {
        let algorithm: AlgorithmIdentifierRef = self.signature_algorithm.decode_as().ok()?;
        if algorithm.oid != rfc5912::ID_RSASSA_PSS {
            return Some(algorithm.oid);
        }
        let parameters: Vec<AnyRef> = algorithm.parameters?.decode_as().ok()?;
        Some(AlgorithmIdentifierRef::from_der(parameters.first()?.value()).ok()?.oid)
    }
}

/// The `tls-server-end-point` channel binding of RFC 5929, where the signature names its hash.
pub(crate) fn end_point_hash(leaf: &[u8]) -> Option<Vec<u8>> {
    use rfc5912::*;
    let algorithm = match Certificate::parse(leaf).ok()?.signature_digest()? {
        SHA_1_WITH_RSA_ENCRYPTION
        | SHA_256_WITH_RSA_ENCRYPTION
        | ECDSA_WITH_SHA_256
        | ID_SHA_256 => &digest::SHA256,
        SHA_384_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_384 | ID_SHA_384 => &digest::SHA384,
        SHA_512_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_512 | ID_SHA_512 => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(algorithm, leaf).as_ref().to_vec())
}
