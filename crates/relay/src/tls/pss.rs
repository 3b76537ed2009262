//! Keys of the type RSA-PSS, which rustls lacks. They sign as an ordinary RSA key does with PSS
//! padding, under other names.

use std::sync::Arc;

use aws_lc_rs::signature::{self, RsaParameters, UnparsedPublicKey};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, PrivatePkcs1KeyDer,
    SignatureVerificationAlgorithm, alg_id,
};
use rustls::sign::{Signer, SigningKey};
use rustls::{Error, SignatureAlgorithm, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::db::rfc5912::ID_RSASSA_PSS;
use x509_cert::spki::AlgorithmIdentifierRef;

/// `id-RSASSA-PSS` without parameters, from RFC 4055.
const KEY_TYPE: AlgorithmIdentifier =
    AlgorithmIdentifier::from_slice(b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0a");

/// The schemes are `rsa_pss_pss_*` of RFC 8446, section 4.2.3.
pub(super) static ALGORITHMS: [Algorithm; 3] = [
    Algorithm {
        scheme: SignatureScheme::Unknown(0x0809),
        ordinary: SignatureScheme::RSA_PSS_SHA256,
        in_certificates: alg_id::RSA_PSS_SHA256,
        parameters: &signature::RSA_PSS_2048_8192_SHA256,
    },
    Algorithm {
        scheme: SignatureScheme::Unknown(0x080a),
        ordinary: SignatureScheme::RSA_PSS_SHA384,
        in_certificates: alg_id::RSA_PSS_SHA384,
        parameters: &signature::RSA_PSS_2048_8192_SHA384,
    },
    Algorithm {
        scheme: SignatureScheme::Unknown(0x080b),
        ordinary: SignatureScheme::RSA_PSS_SHA512,
        in_certificates: alg_id::RSA_PSS_SHA512,
        parameters: &signature::RSA_PSS_2048_8192_SHA512,
    },
];

#[derive(Debug)]
pub(super) struct Algorithm {
    pub scheme: SignatureScheme,
    /// The same signature by an ordinary RSA key.
    ordinary: SignatureScheme,
    in_certificates: AlgorithmIdentifier,
    parameters: &'static RsaParameters,
}

impl SignatureVerificationAlgorithm for Algorithm {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        UnparsedPublicKey::new(self.parameters, key)
            .verify(message, signature)
            .map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        KEY_TYPE
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.in_certificates
    }
}

/// The ordinary RSA key inside an RSA-PSS key of PKCS #8.
pub(super) fn inner_key(key: &PrivateKeyDer) -> Option<PrivateKeyDer<'static>> {
    let [_version, algorithm, inner, ..] = Vec::<AnyRef>::from_der(key.secret_der()).ok()?[..]
    else {
        return None;
    };
    let algorithm: AlgorithmIdentifierRef = algorithm.decode_as().ok()?;
    (algorithm.oid == ID_RSASSA_PSS)
        .then(|| PrivatePkcs1KeyDer::from(inner.value().to_vec()).into())
}

/// Signs with an [`inner_key`].
#[derive(Debug)]
pub(super) struct Key(pub Arc<dyn SigningKey>);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let algorithm = ALGORITHMS.iter().find(|algorithm| offered.contains(&algorithm.scheme))?;
        let signer = self.0.choose_scheme(&[algorithm.ordinary])?;
        Some(Box::new(Renamed { signer, scheme: algorithm.scheme }))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

#[derive(Debug)]
struct Renamed {
    signer: Box<dyn Signer>,
    scheme: SignatureScheme,
}

impl Signer for Renamed {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.signer.sign(message)
    }

    fn scheme(&self) -> SignatureScheme {
        self.scheme
    }
}
