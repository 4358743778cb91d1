//! Values as people type them, in a file or on a command line.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use bytesize::ByteSize;
use naysayer::OnStale;
use naysayer::cache::Policy;
use naysayer_connect::Messages;
use serde::de::{self, Deserializer, Visitor};

/// Parses `2s`, `500ms` or `1h 30m`.
///
/// # Errors
///
/// A message that says what is expected, as for each parser here.
pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|_| "expected a time with its unit, such as \"500ms\", \"2s\" or \"1h\"".into())
}

/// Parses `64MiB`, `1GB` or a number of bytes.
pub fn size(text: &str) -> Result<u64, String> {
    let size = text.parse::<ByteSize>().map(|size| size.as_u64());
    size.map_err(|_| "expected a size, such as \"64MiB\" or \"1GB\"".into())
}

/// Parses `0.01`, `1e-2` or `1%`.
pub fn rate(text: &str) -> Result<f64, String> {
    let parsed = match text.strip_suffix('%') {
        Some(percent) => format!("{percent}e-2").parse(),
        None => text.parse(),
    };
    match parsed {
        Ok(rate) if rate > 0.0 && rate < 1.0 => Ok(rate),
        _ => Err("the false-positive rate must be above 0 and below 1, such as 0.01 or 1%".into()),
    }
}

/// Parses `database` or `error`.
pub fn on_stale(text: &str) -> Result<OnStale, String> {
    match text {
        "database" => Ok(OnStale::Database),
        "error" => Ok(OnStale::Error),
        _ => Err("expected \"database\" or \"error\"".into()),
    }
}

/// Parses `debezium` or `json`.
pub fn messages(text: &str) -> Result<Messages, String> {
    match text {
        "debezium" => Ok(Messages::Debezium),
        "json" => Ok(Messages::Json),
        _ => Err("expected \"debezium\" or \"json\"".into()),
    }
}

/// Parses `127.0.0.1:6380`, `[::1]:6380` or `localhost:6380`. Of a name's addresses, IPv4 comes first.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok();
    (found.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6)))
        .ok_or_else(|| "expected an address and a port, such as \"127.0.0.1:6380\"".into())
}

/// The same parsers, for `deserialize_with`. Each fills a plain or an optional field.
pub(super) mod from_toml {
    use super::*;

    macro_rules! parsers {
        ($($name:ident: $value:ty = $parse:expr;)*) => {$(
            pub(crate) fn $name<'de, D: Deserializer<'de>, T: From<$value>>(
                deserializer: D,
            ) -> Result<T, D::Error> {
                deserializer.deserialize_any(Parse::<$value>($parse)).map(T::from)
            }
        )*};
    }

    parsers! {
        duration: Duration = super::duration;
        size: u64 = super::size;
        rate: f64 = super::rate;
        on_stale: OnStale = super::on_stale;
        messages: Messages = super::messages;
        address: SocketAddr = super::address;
        policy: Policy = |text| text.parse::<Policy>().map_err(|error| error.to_string());
        memory: usize = |text| Ok(super::size(text)?.try_into().unwrap_or(usize::MAX));
        duration_or_off: Option<Duration> = |text| match text {
            "off" => Ok(None),
            _ => super::duration(text).map(Some).map_err(|expected| expected + ", or \"off\""),
        };
    }
}

/// Hands a parser the text of a string or a number.
struct Parse<T>(fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for Parse<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.0(text).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}
