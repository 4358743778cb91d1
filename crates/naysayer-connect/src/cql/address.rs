//! `cql://` URLs.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use percent_encoding::percent_decode_str;
use scylla::statement::Consistency;

use super::error::{Error, refuse};

const PARAMETERS: [&str; 6] = [
    "consistency",
    "datacenter",
    "page_size",
    "parallelism",
    "sslmode",
    "sslrootcert",
];

/// It holds the password, and so is not `Debug`.
pub(super) struct Address {
    pub(super) hosts: Hosts,
    /// The user and the password.
    pub(super) login: Option<(String, String)>,
    pub(super) keyspace: Option<String>,
    pub(super) datacenter: Option<String>,
    pub(super) consistency: Consistency,
    pub(super) page_size: i32,
    pub(super) parallelism: Option<usize>,
    pub(super) trust: Option<Trust>,
}

/// The nodes to ask for the others. The driver looks for every node on the same port.
pub(super) struct Hosts {
    pub(super) names: Vec<String>,
    pub(super) port: u16,
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, port {}", self.names.join(" or "), self.port)
    }
}

/// What a node's certificate has to show.
#[derive(Debug, PartialEq)]
pub(super) struct Trust {
    /// A PEM file. Without one, the authorities that this machine trusts.
    pub(super) roots: Option<String>,
    pub(super) checks_name: bool,
}

impl Address {
    /// Reads what follows the scheme's colon. No message quotes the URL, which may hold a password.
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        let Some(url) = url.strip_prefix("//") else {
            refuse!("write the source as cql://HOST/KEYSPACE");
        };
        // The last @ ends the login, so that a password can hold anything but an escape.
        let (login, url) = url
            .rsplit_once('@')
            .map_or((None, url), |(l, u)| (Some(l), u));
        let (location, query) = url.split_once('?').unwrap_or((url, ""));
        let (hosts, keyspace) = location.split_once('/').unwrap_or((location, ""));
        let login = match login.map(|login| login.split_once(':')) {
            None => None,
            Some(Some((user, password))) => Some((decode(user)?, decode(password)?)),
            Some(None) => {
                refuse!("write the login as cql://USER:PASSWORD@HOST, and any other @ as %40")
            }
        };

        let mut given = parameters(query)?;
        let datacenter = given.remove("datacenter");
        let mut number = |name, range| given.remove(name).map(|text| number(name, &text, range));
        let page_size = number("page_size", 1..=50_000).transpose()?;
        let parallelism = number("parallelism", 1..=1024).transpose()?;
        Ok(Self {
            hosts: Hosts::parse(hosts)?,
            login,
            keyspace: Some(decode(keyspace)?).filter(|name| !name.is_empty()),
            consistency: consistency(given.remove("consistency"), datacenter.is_some())?,
            datacenter,
            page_size: page_size.map_or(20_000, i32::from),
            parallelism: parallelism.map(usize::from),
            trust: trust(given.remove("sslmode"), given.remove("sslrootcert"))?,
        })
    }
}

impl Hosts {
    fn parse(list: &str) -> Result<Self, Error> {
        let (mut names, mut ports) = (Vec::new(), Vec::new());
        for host in list.split(',') {
            let (name, port) = match host.rsplit_once(':') {
                Some((name, port)) if !port.ends_with(']') => (name, Some(port)),
                _ => (host, None),
            };
            let ipv6 = name
                .strip_prefix('[')
                .and_then(|rest| rest.strip_suffix(']'));
            if name.is_empty() || (ipv6.is_none() && name.contains(':')) {
                refuse!("write each host as NAME[:PORT], with an IPv6 address in brackets");
            }
            names.push(ipv6.unwrap_or(name).to_owned());
            ports.extend(
                port.map(|port| number("port", port, 1..=u16::MAX))
                    .transpose()?,
            );
        }
        ports.dedup();
        match ports[..] {
            [] => Ok(Self { names, port: 9042 }),
            [port] => Ok(Self { names, port }),
            _ => refuse!("the URL's hosts have different ports; all nodes must use the same"),
        }
    }
}

fn parameters(query: &str) -> Result<BTreeMap<&str, String>, Error> {
    let mut given = BTreeMap::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some((name, value)) if PARAMETERS.contains(&name) => {
                if given.insert(name, decode(value)?).is_some() {
                    refuse!("the URL gives {name} twice");
                }
            }
            _ => refuse!(
                "the URL has a parameter that is not one of: {}",
                PARAMETERS.join(", ")
            ),
        }
    }
    Ok(given)
}

fn decode(text: &str) -> Result<String, Error> {
    match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => refuse!("the URL is not text once its % escapes are decoded; write % as %25"),
    }
}

fn number(name: &str, text: &str, range: RangeInclusive<u16>) -> Result<u16, Error> {
    match text.parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        _ => refuse!(
            "the URL's {name} is not a number from {} to {}",
            range.start(),
            range.end()
        ),
    }
}

fn consistency(level: Option<String>, has_datacenter: bool) -> Result<Consistency, Error> {
    let level = level.map(|level| level.to_ascii_lowercase());
    Ok(match (level.as_deref(), has_datacenter) {
        (Some("all"), _) => Consistency::All,
        (Some("quorum"), _) | (None, false) => Consistency::Quorum,
        (Some("one"), _) => Consistency::One,
        (Some("local_quorum") | None, true) => Consistency::LocalQuorum,
        (Some("local_one"), true) => Consistency::LocalOne,
        (Some(level @ ("local_quorum" | "local_one")), false) => {
            refuse!("consistency={level} needs datacenter=NAME, to say what is local")
        }
        _ => refuse!("consistency is not one of: all, quorum, local_quorum, one, local_one"),
    })
}

fn trust(mode: Option<String>, roots: Option<String>) -> Result<Option<Trust>, Error> {
    let asked = roots.is_some();
    let roots = roots.filter(|roots| roots != "system");
    let checks_name = match (mode.as_deref(), &roots) {
        (Some("disable"), _) => return Ok(None),
        (None, _) if !asked => return Ok(None),
        (Some("verify-full") | None, _) => true,
        (Some("verify-ca"), Some(_)) => false,
        // Anyone can get a certificate that a public authority has signed.
        (Some("verify-ca"), None) => refuse!("sslmode=verify-ca needs sslrootcert=FILE"),
        _ => refuse!("sslmode is not one of: disable, verify-ca, verify-full"),
    };
    Ok(Some(Trust { roots, checks_name }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_part() {
        let url = "//a%20b:p@s/s?%25@one,[::1]:9142,[::2]/app?datacenter=east&page_size=7";
        let address = Address::parse(url).unwrap();
        assert_eq!(address.hosts.to_string(), "one or ::1 or ::2, port 9142");
        assert_eq!(address.login, Some(("a b".into(), "p@s/s?%".into())));
        assert_eq!(address.keyspace.as_deref(), Some("app"));
        assert_eq!(address.consistency, Consistency::LocalQuorum);
        assert_eq!((address.page_size, address.trust), (7, None));
    }

    #[test]
    fn a_host_is_enough() {
        let address = Address::parse("//db").unwrap();
        assert_eq!(address.hosts.to_string(), "db, port 9042");
        assert_eq!(address.consistency, Consistency::Quorum);
        assert_eq!((address.login, address.keyspace), (None, None));
    }

    #[test]
    fn a_root_certificate_turns_tls_on() {
        let trust = |query: &str| Address::parse(&format!("//db?{query}")).unwrap().trust;
        let expected = |roots: Option<&str>, checks_name| {
            let roots = roots.map(String::from);
            Some(Trust { roots, checks_name })
        };
        assert_eq!(trust("sslrootcert=a.pem"), expected(Some("a.pem"), true));
        assert_eq!(trust("sslrootcert=system"), expected(None, true));
        assert_eq!(trust("sslmode=verify-full"), expected(None, true));
        assert_eq!(
            trust("sslmode=verify-ca&sslrootcert=a.pem"),
            expected(Some("a.pem"), false)
        );
    }

    #[test]
    fn refusals_name_the_cause_and_quote_nothing() {
        for (url, cause) in [
            ("hunter", "cql://HOST"),
            ("///hunter", "NAME[:PORT]"),
            ("//::1/hunter", "brackets"),
            ("//app:hunter", "port"),
            ("//a:1,b:2/hunter", "different ports"),
            ("//hunter@db", "USER:PASSWORD"),
            ("//app:hunter%ff@db", "%25"),
            ("//db?password=hunter", "not one of"),
            ("//db?page_size=0", "from 1 to"),
            ("//db?parallelism=1&parallelism=2", "twice"),
            ("//db?consistency=hunter", "not one of"),
            ("//db?consistency=LOCAL_QUORUM", "datacenter=NAME"),
            ("//db?sslmode=require", "verify-full"),
            (
                "//db?sslmode=verify-ca&sslrootcert=system",
                "sslrootcert=FILE",
            ),
        ] {
            let message = Address::parse(url).err().unwrap().to_string();
            assert!(message.contains(cause), "{url}: {message}");
            assert!(!message.contains("hunter"), "{message}");
        }
    }
}
