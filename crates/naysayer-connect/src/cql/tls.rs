//! What is checked of a node's certificate.

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use super::address::{Hosts, Trust};
use super::error::Error;
use crate::tls::{self, Checks};

pub(super) fn connector(trust: &Trust, hosts: &Hosts) -> Result<TlsConnector, Error> {
    let trusted = match &trust.roots {
        None => tls::system_roots(),
        Some(path) => tls::certificates("sslrootcert", path).map_err(Error::Refused)?,
    };
    // Nodes know one another only by IP address, so any name in the URL will do for any node.
    let names = (hosts.names.iter()).filter_map(|name| ServerName::try_from(name.clone()).ok());
    let checks = Checks {
        trusted: Some(trusted),
        other_names: trust.checks_name.then(|| names.collect()),
    };
    checks.connector(None).map_err(Error::Refused)
}
