//! What is checked of a node's certificate.

use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use super::address::{Hosts, Trust};
use super::error::{Error, refuse};

pub(super) fn connector(trust: &Trust, hosts: &Hosts) -> Result<TlsConnector, Error> {
    #[allow(deprecated, reason = "the post-quantum provider needs a large C build")]
    let provider = Arc::new(crypto::ring::default_provider());
    let names = (hosts.names.iter()).filter_map(|name| ServerName::try_from(name.clone()).ok());
    let verifier = Verifier {
        roots: roots(trust)?,
        algorithms: provider.signature_verification_algorithms,
        other_names: trust.checks_name.then(|| names.collect()),
    };
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::Other(cause.into()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

fn roots(trust: &Trust) -> Result<RootCertStore, Error> {
    let certificates = match &trust.roots {
        None => rustls_native_certs::load_native_certs().certs,
        Some(path) => match CertificateDer::pem_file_iter(path).and_then(Iterator::collect) {
            Ok(certificates) => certificates,
            Err(cause) => refuse!("cannot read sslrootcert {path}: {cause}"),
        },
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        refuse!("sslrootcert holds no PEM certificate");
    }
    Ok(roots)
}

/// The usual checks, but for the name: nodes know one another only by IP address.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
    /// The names that will do in place of the node's address. `None` stands for any.
    other_names: Option<Vec<ServerName<'static>>>,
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
        let (roots, algorithms) = (&self.roots, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms)?;
        if let Some(names) = &self.other_names
            && !(names.iter()).any(|name| verify_server_name(&parsed, name).is_ok())
        {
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
