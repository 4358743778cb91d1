//! A folder with a database, servers that run in it, and a client for them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore};

pub(crate) const USERS: &str = "--source sqlite:app.db --table users";
pub(crate) const ANY_PORTS: &str = "--listen 127.0.0.1:0 --http 127.0.0.1:0";
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Site {
    folder: TempDir,
    pub(crate) database: Connection,
}

impl Site {
    /// `app.db` has the users 1 to `users`.
    pub(crate) fn new(users: u32) -> Self {
        let folder = TempDir::new().unwrap();
        let database = Connection::open(folder.path().join("app.db")).unwrap();
        let site = Self { folder, database };
        site.sql(&format!(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = OFF;
             CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT);
             WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids LIMIT {users})
             INSERT INTO users SELECT id, 'user ' || id FROM ids"
        ));
        site
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Replaces the file at once, so that no reader finds half of it.
    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path("partial"), text).unwrap();
        fs::rename(self.path("partial"), self.path(name)).unwrap();
    }

    /// Another connection to `app.db`.
    pub(crate) fn connect(&self) -> Connection {
        let database = Connection::open(self.path("app.db")).unwrap();
        database.execute_batch("PRAGMA synchronous = OFF").unwrap();
        database
    }

    pub(crate) fn sql(&self, sql: &str) {
        self.database.execute_batch(sql).unwrap();
    }

    pub(crate) fn schema(&self) -> String {
        let sql = "SELECT group_concat(sql) FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%'";
        self.database.query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// `naysayer` with these arguments, which are separated by spaces. `NAYSAYER_BIN` can name another build.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let binary = std::env::var_os("NAYSAYER_BIN");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_naysayer").into()));
        command
            .current_dir(&self.folder)
            .args(arguments.split(' '))
            .env_remove("NAYSAYER_PASSWORD")
            .env_remove("NAYSAYER_HTTP_PASSWORD");
        command
    }

    /// Runs a command that is meant to end, and returns its exit code, output and errors.
    pub(crate) fn run(&self, arguments: &str) -> (i32, String, String) {
        let mut command = assert_cmd::Command::from_std(self.command(arguments));
        let output = command.timeout(PATIENCE).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (
            output.status.code().unwrap(),
            text(output.stdout),
            text(output.stderr),
        )
    }

    pub(crate) fn serve(&self, arguments: &str) -> Server {
        self.serve_with(arguments, &[])
    }

    /// Starts a server, and returns as soon as it listens.
    pub(crate) fn serve_with(&self, arguments: &str, environment: &[(&str, &str)]) -> Server {
        let mut command = self.serve_command(arguments);
        command.envs(environment.iter().copied());
        self.start(command)
    }

    /// As [`serve`](Self::serve), from a shell that has run this first.
    pub(crate) fn serve_after(&self, script: &str, arguments: &str) -> Server {
        let (serve, mut shell) = (self.serve_command(arguments), Command::new("sh"));
        shell.args(["-c", &format!("{script}; exec \"$0\" \"$@\"")]);
        shell.arg(serve.get_program()).args(serve.get_args());
        shell.current_dir(&self.folder).env_clear();
        self.start(shell)
    }

    fn serve_command(&self, arguments: &str) -> Command {
        self.command(&format!("serve {arguments} {ANY_PORTS} --log-format json"))
    }

    fn start(&self, mut command: Command) -> Server {
        let log = self.path(&format!("log-{}", fastrand::u64(..)));
        command.stdout(Stdio::null());
        let process = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut server = Server {
            process,
            log,
            addresses: Value::Null,
        };
        until(|| {
            let log = server.log();
            assert!(server.process.try_wait().unwrap().is_none(), "{log}");
            let lines = log
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok());
            server.addresses = { lines }
                .find(|line| line["message"] == "listening")
                .unwrap_or_default();
            !server.addresses.is_null()
        });
        server
    }
}

pub(crate) struct Server {
    pub(crate) process: Child,
    log: PathBuf,
    addresses: Value,
}

impl Server {
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub(crate) fn connect(&self) -> TcpStream {
        self.connect_to("address")
    }

    pub(crate) fn client(&self) -> Client {
        Client(BufReader::new(self.connect()))
    }

    pub(crate) fn address(&self) -> &str {
        self.addresses["address"].as_str().unwrap()
    }

    /// The body of an HTTP response.
    pub(crate) fn get(&self, path: &str) -> String {
        let (mut stream, mut response) = (self.connect_to("http"), String::new());
        let request = format!("GET {path} HTTP/1.0\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response.split_once("\r\n\r\n").unwrap().1.into()
    }

    /// Whether a client that trusts only this PEM file can shake hands with the HTTP port.
    pub(crate) fn has_https_trusted_by(&self, file: &Path) -> bool {
        let (mut roots, certificate) = (RootCertStore::empty(), PemObject::from_pem_file(file));
        roots.add(certificate.unwrap()).unwrap();
        #[allow(deprecated, reason = "it is the server's provider")]
        let provider = tokio_rustls::rustls::crypto::ring::default_provider();
        let config = (ClientConfig::builder_with_provider(provider.into()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let client = ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap());
        (client.unwrap().complete_io(&mut self.connect_to("http"))).is_ok()
    }

    pub(crate) fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status")).unwrap()
    }

    /// The status of this guard, or null.
    pub(crate) fn guard(&self, name: &str) -> Value {
        let status = self.status();
        let mut guards = status["guards"].as_array().unwrap().iter();
        (guards.find(|guard| guard["name"] == name).cloned()).unwrap_or_default()
    }

    pub(crate) fn health(&self, guard: &str) -> Value {
        self.guard(guard)["health"].take()
    }

    /// Waits for a health with this state or reason, and returns it.
    #[track_caller]
    pub(crate) fn until_health(&self, guard: &str, wanted: &str) -> Value {
        let mut health = Value::Null;
        until(|| {
            health = self.health(guard);
            health["state"] == wanted || health["reason"] == wanted
        });
        health
    }

    /// Sends SIGHUP, and waits until the log has the outcome.
    pub(crate) fn reload(&self) {
        let reloads = || {
            let log = self.log();
            log.matches("reloaded the").count() + log.matches("cannot reload").count()
        };
        let before = reloads();
        self.signal("HUP");
        until(|| reloads() > before);
    }

    /// One of the first guard's counters.
    pub(crate) fn counter(&self, name: &str) -> u64 {
        self.status()["guards"][0]["counters"][name]
            .as_u64()
            .unwrap()
    }

    pub(crate) fn fresh(self) -> Self {
        until(|| self.status()["fresh"] == true);
        self
    }

    pub(crate) fn signal(&self, name: &str) {
        signal(&self.process, name);
    }

    fn connect_to(&self, port: &str) -> TcpStream {
        let stream = TcpStream::connect(self.addresses[port].as_str().unwrap()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub(crate) struct Client(BufReader<TcpStream>);

impl Client {
    /// Sends an inline command whose reply is not an array. A row comes back without its length.
    pub(crate) fn ask(&mut self, command: &str) -> String {
        self.0
            .get_mut()
            .write_all(format!("{command}\n").as_bytes())
            .unwrap();
        let mut lines = (&mut self.0).lines().map(Result::unwrap);
        lines
            .find(|line| !line.starts_with('$') || line == "$-1")
            .unwrap()
    }

    /// Sends one whose reply is a flat array.
    pub(crate) fn ask_for_array(&mut self, command: &str) -> Vec<String> {
        let length = self
            .ask(command)
            .strip_prefix('*')
            .unwrap()
            .parse()
            .unwrap();
        let lines = (&mut self.0).lines().map(Result::unwrap);
        let items = lines.filter(|line| !line.starts_with('$') || line == "$-1");
        items.take(length).collect()
    }
}

pub(crate) fn signal(process: &Child, name: &str) {
    let kill = format!("kill -s {name} {}", process.id());
    let status = Command::new("sh").args(["-c", &kill]).status();
    assert!(status.unwrap().success());
}

#[track_caller]
pub(crate) fn until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(
            began.elapsed() < PATIENCE,
            "this should have happened by now"
        );
        sleep(Duration::from_millis(10));
    }
}
