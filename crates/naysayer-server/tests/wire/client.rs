//! A Redis client that shows replies as they were sent, with a space for each CRLF.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub(crate) struct Client<S = TcpStream>(pub(crate) BufReader<S>);

/// Fails a test that would otherwise hang.
pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    (tokio::time::timeout(Duration::from_secs(60), work).await).expect("this should have ended")
}

/// A command whose words are separated by spaces, as an array of bulk strings.
pub(crate) fn encode(command: &str) -> String {
    let words: Vec<_> = command
        .split(' ')
        .map(|word| format!("${}\r\n{word}\r\n", word.len()))
        .collect();
    format!("*{}\r\n{}", words.len(), words.concat())
}

impl Client {
    pub(crate) async fn connect(address: SocketAddr) -> Self {
        Self(BufReader::new(TcpStream::connect(address).await.unwrap()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Client<S> {
    pub(crate) async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        in_time(self.0.write_all(bytes.as_ref())).await.unwrap();
        self.0.flush().await.unwrap();
    }

    pub(crate) async fn ask(&mut self, command: &str) -> String {
        self.send(encode(command)).await;
        self.reply().await
    }

    /// Sends the commands in one write, and checks that each reply starts as expected. A reply that
    /// is not an error has to be the whole of what is expected.
    pub(crate) async fn expect(&mut self, script: &[(&str, &str)]) {
        self.send(
            script
                .iter()
                .map(|(command, _)| encode(command))
                .collect::<String>(),
        )
        .await;
        for (command, expected) in script {
            let reply = self.reply().await;
            let fits = if expected.starts_with('-') {
                reply.starts_with(expected)
            } else {
                reply == *expected
            };
            assert!(fits, "{command}: expected {expected}, got {reply}");
        }
    }

    /// One whole reply. Strings are shown in quotes, without their length.
    pub(crate) async fn reply(&mut self) -> String {
        let (mut shown, mut missing) = (Vec::new(), 1);
        while missing > 0 {
            let mut line = String::new();
            in_time(self.0.read_line(&mut line)).await.unwrap();
            let mut line = line.strip_suffix("\r\n").expect("a reply").to_owned();
            match (line.as_bytes()[0], line[1..].parse::<usize>()) {
                (b'*', Ok(elements)) => missing += elements,
                (b'%', Ok(entries)) => missing += 2 * entries,
                (b'$' | b'=', Ok(length)) => {
                    let mut bytes = vec![0; length + 2];
                    in_time(self.0.read_exact(&mut bytes)).await.unwrap();
                    line = format!(
                        "'{}'",
                        String::from_utf8_lossy(bytes.strip_suffix(b"\r\n").unwrap())
                    );
                }
                _ => {}
            }
            shown.push(line);
            missing -= 1;
        }
        shown.join(" ")
    }

    /// All that arrives until the server closes or resets the connection.
    pub(crate) async fn rest(mut self) -> String {
        let mut bytes = Vec::new();
        let _ = in_time(self.0.read_to_end(&mut bytes)).await;
        String::from_utf8_lossy(&bytes).into()
    }
}
