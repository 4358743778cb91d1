//! What each `sslmode` checks of the server's certificate.

use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use super::address::{Address, SslMode};
use crate::postgres::error::{Error, refuse};

pub(super) fn connector(address: &Address) -> Result<TlsConnector, Error> {
    let unusable = |cause| Error::Refused(format!("cannot set up TLS: {cause}"));
    #[allow(deprecated, reason = "the post-quantum provider needs a large C build")]
    let provider = crypto::ring::default_provider();
    let trusted = trusted(address)?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier = Verifier {
        mode: address.ssl_mode,
        trusted,
        roots,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match &address.identity {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => {
            // The parser's message can quote the key.
            let Ok(key) = PrivateKeyDer::from_pem_file(key) else {
                refuse!("sslkey {key} is not a readable, unencrypted private key in PEM form");
            };
            let chain = certificates("sslcert", certificate)?;
            builder
                .with_client_auth_cert(chain, key)
                .map_err(unusable)?
        }
    };
    Ok(Arc::new(config).into())
}

fn trusted(address: &Address) -> Result<Vec<CertificateDer<'static>>, Error> {
    if address.ssl_mode < SslMode::VerifyCa {
        return Ok(Vec::new());
    }
    let usual = std::env::home_dir().map(|home| home.join(".postgresql/root.crt"));
    match (address.root_certificates.as_deref(), usual) {
        (Some("system"), _) => Ok(rustls_native_certs::load_native_certs().certs),
        (Some(path), _) => certificates("sslrootcert", path),
        (None, Some(path)) if path.exists() => certificates("sslrootcert", &path.to_string_lossy()),
        (None, _) => refuse!(
            "verifying the server needs sslrootcert=FILE, or sslrootcert=system for the \
             authorities that this machine trusts"
        ),
    }
}

fn certificates(parameter: &str, path: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => refuse!("{parameter} {path} holds no PEM certificate"),
        Ok(found) => Ok(found),
        Err(cause) => refuse!("cannot read {parameter} {path}: {cause}"),
    }
}

#[derive(Debug)]
struct Verifier {
    mode: SslMode,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed server is trusted by giving its own certificate as the root.
        if self.mode >= SslMode::VerifyCa && !self.trusted.contains(certificate) {
            let (roots, algorithms) = (&self.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        if self.mode == SslMode::VerifyFull {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
