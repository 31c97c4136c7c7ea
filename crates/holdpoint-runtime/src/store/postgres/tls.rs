//! TLS to the database, with libpq's three degrees of trust.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, crypto};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::{PostgresTls, Verification};

const VERSION_1: &str = "the server's certificate is of X.509 version 1, which cannot be verified; issue one with a \
    subjectAltName, or use `sslmode=require` without `sslrootcert`";

pub(super) fn connector(tls: &PostgresTls) -> Result<MakeRustlsConnect, String> {
    let provider = crypto::aws_lc_rs::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let client = tls.certificate.as_ref().zip(tls.key.as_ref());
    let client = client.map(|(certificate, key)| load_client(certificate, key, &provider)).transpose()?;
    let roots = (tls.verification != Verification::None).then(|| load_roots(tls)).transpose()?;
    let verifier = Verifier { roots, checks_name: tls.verification == Verification::Full, algorithms };
    let only_tls13 = [&rustls::version::TLS13];
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(if tls.needs_tls13 { &only_tls13 } else { rustls::DEFAULT_VERSIONS })
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match client {
        Some(client) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(client))),
        None => builder.with_no_client_auth(),
    };
    // `sslnegotiation=direct` needs it.
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(MakeRustlsConnect::new(config))
}

fn load_client(certificate: &str, key: &str, provider: &CryptoProvider) -> Result<CertifiedKey, String> {
    let unusable = |error| format!("cannot use `sslcert` with `sslkey`: {error}");
    let key =
        PrivateKeyDer::from_pem_file(key).map_err(|error| format!("cannot read the key {key}: {error}"))?;
    let key = provider.key_provider.load_private_key(key).map_err(unusable)?;
    let client = CertifiedKey::new(read_certificates(certificate)?, key);
    let certified = client.end_entity_cert().and_then(public_key).map_err(unusable)?;
    if client.key.public_key().is_some_and(|own| own != certified) {
        return Err("`sslkey` is not the key of `sslcert`".into());
    }
    Ok(client)
}

/// Of all webpki's parsers, only that for roots takes a version 1 certificate, which OpenSSL 3.0 makes by default.
fn public_key(certificate: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, rustls::Error> {
    let parsed = webpki::anchor_from_trusted_cert(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(webpki::spki_for_anchor(&parsed))
}

fn load_roots(tls: &PostgresTls) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &tls.roots {
        Some(path) => read_certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err("there is no root certificate to trust; name a PEM file as `sslrootcert`".into());
    }
    Ok(roots)
}

fn read_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("cannot read the certificates in {path}: {error}"))
}

/// Without `roots` it accepts any certificate, as long as the server has its key.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            if matches!(
                webpki::EndEntityCert::try_from(certificate),
                Err(webpki::Error::UnsupportedCertVersion)
            ) {
                return Err(rustls::Error::General(VERSION_1.into()));
            }
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, chain, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // rustls has no such check against a bare key for this version.
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let offered = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        let mut algorithms = offered.flat_map(|(_, algorithms)| *algorithms);
        if !algorithms
            .any(|algorithm| key.verify_signature(*algorithm, message, signature.signature()).is_ok())
        {
            return Err(CertificateError::BadSignature.into());
        }
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &public_key(certificate)?,
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
