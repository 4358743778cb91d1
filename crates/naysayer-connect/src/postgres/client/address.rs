//! Connection URLs, as libpq reads them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::postgres::error::{Error, refuse};

/// Each parameter, and the environment variable that stands in for it.
const PARAMETERS: [(&str, &str); 14] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("options", "PGOPTIONS"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];
const ENCODE_HINT: &str = "in a password, write @ as %40, / as %2F and ? as %3F, or use PGPASSWORD";

/// It holds the password, and so is not `Debug`.
pub(crate) struct Address {
    pub(super) hosts: Vec<Host>,
    pub(crate) user: String,
    pub(super) password: Option<String>,
    pub(super) database: String,
    pub(super) application_name: String,
    pub(super) options: String,
    pub(super) connect_timeout: Duration,
    pub(super) ssl_mode: SslMode,
    pub(super) root_certificates: Option<String>,
    /// The paths of the client's certificate and key.
    pub(super) identity: Option<(String, String)>,
}

/// A name, an IP address, or the folder of a Unix socket.
pub(super) struct Host {
    pub(super) name: String,
    pub(super) port: u16,
}

impl Host {
    pub(super) fn is_socket(&self) -> bool {
        self.name.starts_with('/')
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Address {
    /// Reads what follows the scheme's colon. No message quotes the URL, where a stray character
    /// can turn part of the password into anything.
    pub(crate) fn parse(
        url: &str,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let mut given = parameters(url)?;
        for (name, variable) in PARAMETERS {
            if let Some(value) = environment(variable).filter(|value| !value.is_empty()) {
                given.entry(name).or_insert(value);
            }
        }
        let mut take = |name| given.remove(name);

        let Some(user) = take("user").or_else(|| environment("USER")) else {
            refuse!("the URL names no user; write postgres://USER@HOST/DATABASE");
        };
        if take("channel_binding").is_some_and(|value| value == "require") {
            refuse!(
                "channel_binding=require is not supported; \
                 authenticate the server with sslmode=verify-full instead"
            );
        }
        let root_certificates = take("sslrootcert");
        let identity = match (take("sslcert"), take("sslkey")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => refuse!("sslcert and sslkey go together"),
        };
        let connect_timeout = match take("connect_timeout").map(|text| text.parse::<u32>()) {
            None | Some(Ok(0)) => 10,
            Some(Ok(seconds)) => seconds,
            Some(Err(_)) => refuse!("connect_timeout is not a number of seconds"),
        };
        Ok(Self {
            hosts: hosts(take("host"), take("port"))?,
            password: take("password"),
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            application_name: take("application_name").unwrap_or_else(|| "naysayer".into()),
            options: take("options").unwrap_or_default(),
            connect_timeout: Duration::from_secs(connect_timeout.into()),
            ssl_mode: ssl_mode(take("sslmode").as_deref(), root_certificates.as_deref())?,
            root_certificates,
            identity,
        })
    }
}

fn parameters(url: &str) -> Result<BTreeMap<&'static str, String>, Error> {
    let Some(url) = url.strip_prefix("//") else {
        refuse!("write the source as postgres://USER@HOST/DATABASE");
    };
    let (location, query) = url.split_once('?').unwrap_or((url, ""));
    let (authority, database) = location.split_once('/').unwrap_or((location, ""));
    if database.contains('@') || query.contains('@') {
        refuse!("the URL has an @ after its host; {ENCODE_HINT}");
    }
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (names, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();
    let (names, ports) = (names.join(","), ports.join(","));

    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("host", &names),
        ("port", &ports),
        ("dbname", database),
    ];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let known = pair.split_once('=').and_then(|(name, value)| {
            let (name, _) = PARAMETERS.iter().find(|(known, _)| *known == name)?;
            Some((*name, value))
        });
        let Some(known) = known else {
            let names = PARAMETERS.map(|(name, _)| name).join(", ");
            refuse!("the URL has a parameter that is not one of: {names}");
        };
        pairs.push(known);
    }
    let decoded = |(name, value)| match percent_decode_str(value).decode_utf8() {
        Ok(value) if !value.contains('\0') => Ok((name, value.into_owned())),
        _ => refuse!("the URL's {name} is not text once its % escapes are decoded"),
    };
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    pairs.map(decoded).collect()
}

fn split_port(server: &str) -> (&str, &str) {
    match server
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'))
    {
        Some((ipv6, port)) => (ipv6, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn hosts(names: Option<String>, ports: Option<String>) -> Result<Vec<Host>, Error> {
    let (names, ports) = (
        names.unwrap_or_else(|| "localhost".into()),
        ports.unwrap_or_default(),
    );
    let host = |(name, port): (&str, &str)| {
        let Ok(port) = (if port.is_empty() { "5432" } else { port }).parse() else {
            refuse!("the URL's port is not a number; {ENCODE_HINT}");
        };
        let name = name.to_owned();
        Ok(Host { name, port })
    };
    names
        .split(',')
        .zip(ports.split(',').cycle())
        .map(host)
        .collect()
}

fn ssl_mode(mode: Option<&str>, roots: Option<&str>) -> Result<SslMode, Error> {
    Ok(match (mode, roots) {
        (Some("verify-full"), _) | (None, Some("system")) => SslMode::VerifyFull,
        (Some("disable"), _) => SslMode::Disable,
        // Anyone can get a certificate that a public authority has signed.
        (_, Some("system")) => refuse!("sslrootcert=system needs sslmode=verify-full"),
        (Some("verify-ca"), _) | (Some("require"), Some(_)) => SslMode::VerifyCa,
        (Some("require"), None) => SslMode::Require,
        (None | Some("allow" | "prefer"), _) => SslMode::Prefer,
        _ => refuse!(
            "sslmode is not one of: disable, allow, prefer, require, verify-ca, verify-full"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Address, Error> {
        Address::parse(url, |name| {
            (name == "PGPASSWORD").then(|| "from-env".into())
        })
    }

    #[test]
    fn reads_every_part() {
        let address = parse("//a%20b:p@ss%2F@one,[::1]:6000/shop?sslmode=require").unwrap();
        let hosts: Vec<_> = address.hosts.iter().map(Host::to_string).collect();
        assert_eq!(hosts, ["one:5432", "::1:6000"]);
        assert_eq!((&*address.user, &*address.database), ("a b", "shop"));
        assert_eq!(address.password.as_deref(), Some("p@ss/"));
        assert_eq!(address.ssl_mode, SslMode::Require);
    }

    #[test]
    fn falls_back_on_the_environment() {
        let address = parse("//app@?host=/run/postgresql").unwrap();
        assert_eq!(address.password.as_deref(), Some("from-env"));
        assert_eq!(address.database, "app");
        assert!(address.hosts[0].is_socket());
    }

    #[test]
    fn a_root_certificate_makes_require_verify() {
        let mode = |query: &str| parse(&format!("//a@b?{query}")).map(|address| address.ssl_mode);
        assert_eq!(
            mode("sslmode=require&sslrootcert=ca.pem").unwrap(),
            SslMode::VerifyCa
        );
        assert_eq!(mode("sslrootcert=system").unwrap(), SslMode::VerifyFull);
        assert!(mode("sslmode=verify-ca&sslrootcert=system").is_err());
        assert!(mode("sslmode=sure").is_err());
    }

    #[test]
    fn a_misplaced_password_is_not_quoted() {
        for url in [
            "//app:hunter/2@db/shop",
            "//app:12/hunter@db/shop",
            "//app:12?hunter=1@db/shop",
            "//app:hunter",
            "//app:hunter%ff@db",
            "//app@db?hunter",
        ] {
            let message = parse(url).err().unwrap().to_string();
            assert!(!message.contains("hunter"), "{message}");
        }
    }
}
