//! `kafka://` URLs.

use naysayer::BoxError;
use percent_encoding::percent_decode_str;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

const MALFORMED: &str = "write a Kafka URL as kafka://[USER:PASSWORD@]HOST[:PORT][,HOST…]/TOPIC; \
                         in a password, write @ as %40, / as %2F and ? as %3F";
/// The beginnings of the names that a URL may set. None of them decides what is read.
const OPEN_SETTINGS: [&str; 4] = ["security.protocol", "sasl.", "ssl.", "client."];

/// It holds the password, and so is not `Debug`.
pub(super) struct Address {
    pub(super) topic: String,
    /// How to reach the brokers.
    pub(super) config: ClientConfig,
}

impl Address {
    /// Reads what follows `kafka://`. No message quotes the URL, where a stray character can turn
    /// part of the password into anything.
    pub(super) fn parse(url: &str) -> Result<Self, BoxError> {
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let (authority, topic) = url.split_once('/').ok_or(MALFORMED)?;
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        if !is_topic(topic) || !hosts.split(',').all(is_host) {
            return Err(MALFORMED.into());
        }

        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", hosts)
            .set("client.id", "naysayer");
        if !login.is_empty() {
            let (user, password) = login.split_once(':').ok_or(MALFORMED)?;
            config.set("sasl.username", decode(user)?);
            config.set("sasl.password", decode(password)?);
        }
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or(MALFORMED)?;
            if !OPEN_SETTINGS.iter().any(|open| name.starts_with(open)) {
                return Err(
                    "a Kafka URL's parameters are librdkafka's security.protocol, sasl.*, \
                            ssl.* and client.* settings"
                        .into(),
                );
            }
            // librdkafka has two names for it, and would take either.
            let name = name.replace("sasl.mechanisms", "sasl.mechanism");
            config.set(name, decode(value)?);
        }
        choose_security(&mut config)?;
        config.create_native_config().map_err(without_values)?;
        Ok(Self {
            topic: topic.into(),
            config,
        })
    }
}

/// A password or a certificate turns TLS on, unless the URL says otherwise.
fn choose_security(config: &mut ClientConfig) -> Result<(), BoxError> {
    let has = |prefix| (config.config_map().keys()).any(|name| name.starts_with(prefix));
    let (sasl, ssl) = (has("sasl."), has("ssl."));
    if sasl && config.get("sasl.mechanism").is_none() {
        return Err(
            "a Kafka login needs ?sasl.mechanism=PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512".into(),
        );
    }
    if config.get("security.protocol").is_none() && (sasl || ssl) {
        config.set("security.protocol", if sasl { "SASL_SSL" } else { "SSL" });
    }
    Ok(())
}

/// The usual message for a setting quotes its value.
fn without_values(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, _, name, _) => {
            format!("librdkafka does not know the setting {name}, or refuses its value")
        }
        _ => MALFORMED.into(),
    }
}

fn decode(text: &str) -> Result<String, BoxError> {
    Ok(percent_decode_str(text)
        .decode_utf8()
        .map_err(|_| MALFORMED)?
        .into())
}

fn is_host(host: &str) -> bool {
    match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
        Some((name, port)) => !name.is_empty() && port.parse::<u16>().is_ok(),
        None => !host.is_empty(),
    }
}

pub(super) fn is_topic(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..250).contains(&name.len()) && name.bytes().all(is_legal)
}
