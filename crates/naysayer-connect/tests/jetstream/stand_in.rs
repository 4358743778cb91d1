//! A local server that plays made-up events as Jetstream would, in both wire formats.
//!
//! It needs `tokio-tungstenite`, `humantime` and `serde_json`, and no runtime.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

pub(crate) const BLOCKS: &str = "app.bsky.graph.block";
const V2_PATH: &str = "/xrpc/network.bsky.jetstream.subscribeEvents";
const V2_TYPE: &str = "network.bsky.jetstream.subscribeEvents";
/// How often some account changes its handle, which every subscriber hears of.
const CHATTER: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wire {
    V1,
    V2,
}

pub(crate) struct StandIn {
    address: SocketAddr,
    shared: Arc<Shared>,
}

/// How the server behaves. The default is a sound one.
#[derive(Default)]
pub(crate) struct Faults {
    /// It refuses new connections with this HTTP status and error name.
    pub(crate) refusal: Option<(u16, &'static str)>,
    /// It sends pings and no events, and keeps its connections open.
    pub(crate) silent: bool,
    /// Only commits happen.
    pub(crate) no_chatter: bool,
    /// It takes every cursor for one in its future, and starts at the tip.
    pub(crate) no_replay: bool,
    /// It has no events from before it was started.
    pub(crate) no_past: bool,
    /// How far its clock is ahead.
    pub(crate) ahead: Duration,
    /// It passes an event on only this long after it saw it.
    pub(crate) behind: Duration,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    events: Vec<Arc<Event>>,
    /// Events before this index are no longer replayed.
    floor: usize,
    faults: Faults,
    /// Connections from before it last rose are closed.
    epoch: u64,
    requests: Vec<String>,
    stopped: bool,
}

struct Event {
    time: Duration,
    /// Of a commit. Other events pass every filter.
    collection: Option<String>,
    /// In each wire format.
    frames: [Message; 2],
}

impl StandIn {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, shared) = (listener.local_addr().unwrap(), Arc::<Shared>::default());
        let (server, chatter) = (Arc::clone(&shared), Arc::clone(&shared));
        thread::spawn(move || {
            for socket in listener.incoming().take_while(|_| !server.lock().stopped) {
                let server = Arc::clone(&server);
                thread::spawn(move || server.serve(socket.ok()?));
            }
        });
        thread::spawn(move || {
            while !chatter.lock().stopped {
                chatter.update(State::chatter);
                thread::sleep(CHATTER);
            }
        });
        Self { address, shared }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// The feed's URL.
    pub(crate) fn url(&self, wire: Wire) -> String {
        let path = ["/subscribe", V2_PATH][wire as usize];
        format!("jetstream+ws://{}{path}", self.address)
    }

    /// `did` blocks `subject`.
    pub(crate) fn block(&self, did: &str, subject: &str) {
        let record =
            json!({"$type": BLOCKS, "createdAt": "2026-01-01T00:00:00.000Z", "subject": subject});
        self.commit(
            "create",
            did,
            BLOCKS,
            "3lbqk2xw7ds2a",
            Some(&record.to_string()),
        );
    }

    /// `record` is JSON text, which a delete does not have.
    pub(crate) fn commit(
        &self,
        operation: &str,
        did: &str,
        collection: &str,
        rkey: &str,
        record: Option<&str>,
    ) {
        let cid = "bafyreiaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
        let record = record.map_or(String::new(), |record| {
            format!(r#","record":{record},"cid":"{cid}""#)
        });
        let commit = format!(
            r#""rev":"3lbqk2xwcbq2a","operation":"{operation}","collection":"{collection}","rkey":"{rkey}"{record}"#
        );
        let v1 = format!("{{{commit}}}");
        self.shared.update(|state| {
            let event = state.event(state.now(), "commit", did, Some(collection), [&v1, &commit]);
            state.events.push(event);
        });
    }

    /// Puts a frame on the stream as it is.
    pub(crate) fn raw(&self, frame: impl Into<Message>) {
        let frame = frame.into();
        self.shared.update(|state| {
            state.events.push(Arc::new(Event {
                time: state.now(),
                collection: None,
                frames: [frame.clone(), frame],
            }));
        });
    }

    pub(crate) fn faults(&self, change: impl FnOnce(&mut Faults)) {
        self.shared.update(|state| change(&mut state.faults));
    }

    /// Drops every connection.
    pub(crate) fn hang_up(&self) {
        self.shared.update(|state| state.epoch += 1);
    }

    /// Lets all events so far fall out of the window for replay.
    pub(crate) fn forget(&self) {
        self.shared.update(|state| state.floor = state.events.len());
    }

    /// The path and query of each request so far.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.shared.lock().requests.clone()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.shared.update(|state| state.stopped = true);
        // Wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn now(&self) -> Duration {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap() + self.faults.ahead;
        Duration::from_micros(now.as_micros() as u64)
    }

    fn chatter(&mut self) {
        if !self.faults.no_chatter {
            self.events.push(self.identity(self.now()));
        }
    }

    fn identity(&self, time: Duration) -> Arc<Event> {
        // The inner time and sequence number are the relay's.
        let identity = r#"{"did":"did:plc:chatter","seq":1,"time":"2020-01-01T00:00:00.000Z"}"#;
        let v2 = format!(r#""identity":{identity}"#);
        self.event(time, "identity", "did:plc:chatter", None, [identity, &v2])
    }

    /// The first format nests an event's own fields as the object `v1`. The second has them flat.
    fn event(
        &self,
        time: Duration,
        kind: &str,
        did: &str,
        collection: Option<&str>,
        [v1, v2]: [&str; 2],
    ) -> Arc<Event> {
        let seq = self.events.len() + 1;
        let micros = time.as_micros();
        let date = humantime::format_rfc3339_micros(SystemTime::UNIX_EPOCH + time);
        let frames = [
            format!(r#"{{"did":"{did}","time_us":{micros},"kind":"{kind}","{kind}":{v1}}}"#),
            format!(
                r#"{{"$type":"message","payload":{{"$type":"{V2_TYPE}#{kind}","seq":{seq},"did":"{did}","time":"{date}",{v2}}}}}"#
            ),
        ];
        Arc::new(Event {
            time,
            collection: collection.map(String::from),
            frames: frames.map(Message::text),
        })
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn serve(&self, socket: TcpStream) -> Option<()> {
        socket.set_nodelay(true).ok()?;
        let mut subscriber = None;
        #[allow(clippy::result_large_err, reason = "the type is tungstenite's")]
        let greet = |request: &Request, mut response: Response| {
            let mut state = self.lock();
            state.requests.push(request.uri().to_string());
            subscriber = Subscriber::new(request, &state);
            let invalid = subscriber.is_none().then_some((400, "InvalidRequest"));
            if let Some((status, error)) = state.faults.refusal.or(invalid) {
                let body = json!({"error": error}).to_string();
                return Err(Response::builder().status(status).body(Some(body)).unwrap());
            }
            if let Some(protocol) = request.headers().get("sec-websocket-protocol") {
                (response.headers_mut()).insert("sec-websocket-protocol", protocol.clone());
            }
            Ok(response)
        };
        let socket = tungstenite::accept_hdr(socket, greet).ok()?;
        self.play(subscriber?, socket)
    }

    fn play(&self, mut subscriber: Subscriber, mut socket: WebSocket<TcpStream>) -> Option<()> {
        if subscriber.outdated && subscriber.wire == Wire::V2 {
            let info = json!({"$type": format!("{V2_TYPE}#info"), "name": "OutdatedCursor"});
            let frame = json!({"$type": "message", "payload": info});
            socket.send(Message::text(frame.to_string())).ok()?;
        }
        loop {
            let state = self.changed.wait_timeout(self.lock(), CHATTER).unwrap().0;
            if state.stopped || state.epoch != subscriber.epoch {
                return None;
            }
            let (silent, due) = (state.faults.silent, state.now() - state.faults.behind);
            let unsent = state.events[subscriber.next..].iter();
            let events: Vec<_> = unsent
                .take_while(|event| !silent && event.time <= due)
                .cloned()
                .collect();
            drop(state);

            subscriber.next += events.len();
            for event in subscriber
                .past
                .take_if(|_| !silent)
                .into_iter()
                .chain(events)
            {
                if (event.collection.iter()).all(|name| subscriber.collections.contains(name)) {
                    socket
                        .write(event.frames[subscriber.wire as usize].clone())
                        .ok()?;
                }
            }
            if silent {
                socket.write(Message::Ping(Vec::new().into())).ok()?;
            }
            socket.flush().ok()?;
        }
    }
}

struct Subscriber {
    wire: Wire,
    collections: Vec<String>,
    /// Stands for the events that a real server has from before this one was started.
    past: Option<Arc<Event>>,
    /// The index of the next event to send.
    next: usize,
    outdated: bool,
    epoch: u64,
}

impl Subscriber {
    /// Returns `None` unless the request has just the parameters and subprotocol of its format.
    fn new(request: &Request, state: &State) -> Option<Self> {
        let protocol = request.headers().get("sec-websocket-protocol");
        let (wire, filter) = match (request.uri().path(), protocol.map(|name| name.as_bytes())) {
            ("/subscribe", None) => (Wire::V1, "wantedCollections"),
            (V2_PATH, Some(b"xrpc.v1.json")) => (Wire::V2, "collections"),
            _ => return None,
        };
        let (mut collections, mut cursor) = (Vec::new(), Duration::MAX);
        for parameter in request.uri().query()?.split('&') {
            match parameter.split_once('=')? {
                ("cursor", micros) => cursor = Duration::from_micros(micros.parse().ok()?),
                (name, collection) if name == filter => collections.push(collection.into()),
                _ => return None,
            }
        }
        let wanted =
            (state.events).partition_point(|event| state.faults.no_replay || event.time < cursor);
        let has_past = !state.faults.no_past && !state.faults.no_replay && state.floor == 0;
        Some(Self {
            past: (has_past && wanted == 0 && cursor < state.now()).then(|| state.identity(cursor)),
            wire,
            collections,
            next: wanted.max(state.floor),
            outdated: wanted < state.floor,
            epoch: state.epoch,
        })
    }
}
