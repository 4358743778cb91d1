//! Plays any bytes to a whole connection, for the fuzzer and for a seeded test.

use std::io;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use naysayer::feed::AppFeed;
use naysayer::key::{KeyFormat, KeyType, Part};
use naysayer::source::{Description, Load, Scan, ScanComplete};
use naysayer::{BoxError, Guard, Row, Source};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::runtime::{Builder, Runtime};

use super::connection::converse;
use crate::config::{Secret, ServerConfig};
use crate::shared::{Access, Roster, Shared};

/// Panics unless the replies are whole, and the same however the input is split into reads. The first
/// byte chooses the size of the reads, and whether there is a password.
pub fn check(input: &[u8]) {
    let Some((&choice, input)) = input.split_first() else {
        return;
    };
    let play = |piece| replies(input, piece, choice >= 0xc0);
    let (mut whole, is_http) = play(usize::MAX);
    let (mut split, is_http_when_split) = play(usize::from(choice % 16) + 1);
    assert_eq!(is_http, is_http_when_split);

    // These report times and counters, which move from one run to the next.
    let varies = |reply: &[u8]| {
        [&b"uptime_"[..], b"guard_", b"lag_ms"]
            .iter()
            .any(|word| memchr::memmem::find(reply, word).is_some())
    };
    let is_repeatable = !varies(&whole) && !varies(&split);
    if is_http {
        // The connection is dropped at once, which can cut the replies at any byte.
        whole.truncate(split.len());
        split.truncate(whole.len());
    } else {
        assert_whole_replies(&whole);
        assert_whole_replies(&split);
    }
    if is_repeatable {
        assert_eq!(
            whole.escape_ascii().to_string(),
            split.escape_ascii().to_string()
        );
    }
}

/// The replies, and whether the connection was dropped for speaking HTTP.
fn replies(input: &[u8], piece: usize, has_password: bool) -> (Vec<u8>, bool) {
    static GUARD: LazyLock<(Runtime, Guard)> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        // Its scan never ends, so that no answer depends on a filter's random seed.
        let builder = Guard::builder("g")
            .cache_size(1 << 20)
            .max_lag(Duration::from_secs(3600));
        let guard = runtime.block_on(builder.start(EvenNumbers, AppFeed::new()));
        (runtime, guard.unwrap())
    });
    let (runtime, guard) = &*GUARD;
    let mut config = ServerConfig {
        password: has_password.then(|| Secret::new("pw")),
        ..ServerConfig::default()
    };
    (config.limits.max_request_size, config.limits.max_keys) = (4 << 10, 16);

    runtime.block_on(async {
        let (access, roster) = (Access::load(&config).unwrap(), Roster::new([guard.clone()]));
        let shared = Shared::new(&config, config.listen, access.into(), roster);
        let (server, mut client) = tokio::io::duplex(256);
        let stream = tokio::io::join(
            Pieces {
                input: io::Cursor::new(input.into()),
                piece,
            },
            server,
        );
        let mut replies = Vec::new();
        let conversation = converse(Box::new(stream), super::Peer::Tcp(config.listen), &shared);
        let ((), read) = tokio::join!(conversation, client.read_to_end(&mut replies));
        assert_eq!((read.is_ok(), shared.buffers.used()), (true, 0));
        (
            replies,
            shared.counters.dropped().contains_key("http_request"),
        )
    })
}

fn assert_whole_replies(mut bytes: &[u8]) {
    let mut missing = 0_usize;
    while let Some(end) = memchr::memchr(b'\n', bytes) {
        let (line, rest) = bytes.split_at(end + 1);
        let (kind, text) = line.strip_suffix(b"\r\n").unwrap().split_first().unwrap();
        let length = str::from_utf8(text).unwrap().parse::<usize>();
        (bytes, missing) = (rest, missing.saturating_sub(1));
        match (kind, length) {
            (b'*', Ok(elements)) => missing += elements,
            (b'%', Ok(entries)) => missing += 2 * entries,
            (b'$' | b'=', Ok(length)) => bytes = bytes[length..].strip_prefix(b"\r\n").unwrap(),
            _ => assert!(b"+-:$_#".contains(kind) && !text.contains(&b'\r')),
        }
    }
    assert_eq!((bytes, missing), (&[][..], 0));
}

struct Pieces {
    input: io::Cursor<Vec<u8>>,
    piece: usize,
}

impl AsyncRead for Pieces {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let piece = self.piece as u64;
        Pin::new(&mut (&mut self.input).take(piece)).poll_read(cx, into)
    }
}

struct EvenNumbers;

#[naysayer::async_trait]
impl Source for EvenNumbers {
    async fn describe(&self) -> Result<Description, BoxError> {
        let key = KeyFormat::new([
            ("number", KeyType::Integer),
            ("text", KeyType::CaselessText),
        ]);
        Ok(Description::new(key).unique(true))
    }

    async fn load(&self, load: Load) -> Result<Vec<Option<Row>>, BoxError> {
        let is_even = |part| matches!(part, Part::Integer(number) if number % 2 == 0);
        let keys = load.keys().iter();
        Ok(keys
            .map(|key| key.parts().any(is_even).then(|| key.as_bytes().into()))
            .collect())
    }

    async fn scan(&self, _: Scan) -> Result<ScanComplete, BoxError> {
        std::future::pending().await
    }
}

#[test]
fn an_http_line_can_cut_earlier_replies_short() {
    let input = b"PING\r\nGET / HTTP/1.1\r\n";
    assert_eq!(replies(input, usize::MAX, false), (Vec::new(), true));
    assert_eq!(replies(input, 1, false), (b"+PONG\r\n".into(), true));
    check(&[b"\0", &input[..]].concat());
}

#[test]
fn mangled_conversations_get_whole_replies() {
    let pieces: Vec<_> = include_str!("../../tests/wire.dict")
        .lines()
        .filter(|line| line.starts_with('"'))
        .collect();
    let unescape = |piece: &str| {
        piece
            .trim_matches('"')
            .replace(r"\x0d", "\r")
            .replace(r"\x0a", "\n")
            .replace(r"\\", r"\")
    };
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut input = vec![random.u8(..)];
        for _ in 0..random.usize(1..20) {
            input.extend(unescape(random.choice(&pieces).unwrap()).bytes());
        }
        for _ in 0..random.usize(0..3) {
            let at = random.usize(..input.len());
            input[at] = random.u8(..);
        }
        check(&input);
    }
}
