//! The server's memory under a crowd, and over time.

use std::io::{Read, Write};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::site::{Server, Site, USERS, until};

/// `VmRSS` for now, or `VmHWM` for the most so far.
fn mebibytes(server: &Server, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let mut words = status
        .split_whitespace()
        .skip_while(|word| !word.starts_with(field));
    words.nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

#[test]
#[ignore = "opens 5,000 connections; the clients suite runs it"]
fn a_crowd_of_ill_behaved_clients_takes_bounded_memory_and_shuts_nobody_out() {
    assert!(rlimit::increase_nofile_limit(6000).unwrap() >= 6000);
    let site = Site::new(1000);
    site.sql("UPDATE users SET name = hex(zeroblob(32768)) WHERE id = 1");
    let server = site
        .serve(&format!("{USERS} --setup --columns name"))
        .fresh();
    let at_rest = mebibytes(&server, "VmRSS");

    let mut crowd: Vec<_> = (0..5000).map(|_| server.connect()).collect();
    let all_are_answered = |crowd: &mut [std::net::TcpStream]| {
        for client in crowd {
            let mut reply = [0; 4];
            client.read_exact(&mut reply).unwrap();
            assert_eq!(&reply, b":1\r\n");
        }
    };
    let request = b"*2\r\n$6\r\nEXISTS\r\n$7\r\nusers:2\r\n";
    crowd
        .iter_mut()
        .for_each(|client| client.write_all(request).unwrap());
    all_are_answered(&mut crowd);
    let each = (mebibytes(&server, "VmRSS") - at_rest) * 1024.0 / 5000.0;
    println!("{at_rest:.1} MiB at rest, and {each:.1} KiB for each of 5,000 connections");
    assert!(each < 16.0);

    // A hundred ask for 64 MiB each and read none of it. The rest send a byte at a time.
    let (hoarders, drippers) = crowd.split_at_mut(100);
    let greed = "GET users:1\n".repeat(1000);
    hoarders
        .iter_mut()
        .for_each(|client| client.write_all(greed.as_bytes()).unwrap());
    let (mut polite, mut slowest) = (server.client(), Duration::ZERO);
    for byte in request.chunks(1) {
        drippers
            .iter_mut()
            .for_each(|client| client.write_all(byte).unwrap());
        let began = Instant::now();
        assert_eq!(polite.ask("EXISTS users:3 users:0"), ":1");
        slowest = slowest.max(began.elapsed());
    }
    all_are_answered(drippers);
    until(|| server.status()["connections"] == 4901);

    let peak = mebibytes(&server, "VmHWM");
    println!("{peak:.1} MiB at most, and another client waited at most {slowest:.1?}");
    assert!(peak < at_rest + 256.0 + 100.0);
}

#[test]
#[ignore = "runs for SOAK_SECONDS, or 15; the clients suite runs it"]
fn memory_stays_flat_under_reads_writes_and_rebuilds() {
    const ROWS: u32 = 50_000;
    let seconds = env::var("SOAK_SECONDS").map_or(15, |seconds| seconds.parse().unwrap());
    let site = Site::new(ROWS);
    let flags = "--setup --columns name --cache-size 256KiB --state state --snapshot-interval 2s --rescan-interval 2s";
    let server = site.serve(&format!("{USERS} {flags}")).fresh();
    let (mut random, mut oldest) = (fastrand::Rng::with_seed(1), 1);

    let mut tenth = || {
        let (began, mut most) = (Instant::now(), 0.0_f64);
        while began.elapsed() < Duration::from_secs(seconds) / 10 {
            // The table keeps its size, and every key in it is replaced in time.
            site.sql(&format!(
                "UPDATE users SET id = id + {ROWS} WHERE id < {oldest} + 20"
            ));
            oldest += 20;
            let mut client = server.client();
            assert_eq!(client.ask("NAYSAYER.SYNC users 60000"), "+OK");
            let live = oldest..oldest + ROWS;
            let mut ids = vec![live.start - 1, live.start, live.end - 1];
            ids.extend((0..1000).map(|_| random.u32(..live.end + 10 * ROWS)));
            let keys: String = ids.iter().map(|id| format!(" users:{id}")).collect();
            let present = ids.iter().filter(|id| live.contains(id)).count();
            assert_eq!(client.ask(&format!("EXISTS{keys}")), format!(":{present}"));
            assert!(
                client
                    .ask(&format!("GET users:{}", random.u32(live)))
                    .starts_with('{')
            );
            most = most.max(mebibytes(&server, "VmRSS"));
            thread::sleep(Duration::from_millis(20));
        }
        most
    };
    let memory: [_; 10] = std::array::from_fn(|_| tenth());
    let [lookups, rebuilds, snapshots] =
        ["lookups", "rebuilds", "snapshots"].map(|name| server.counter(name));
    println!("{lookups} lookups, {oldest} writes, {rebuilds} rebuilds, {snapshots} snapshots");
    println!("MiB in each tenth of {seconds} s: {memory:.1?}");
    assert!(rebuilds > 0 && server.counter("audit_misses") == 0);
    assert!(memory[9] < memory[4] + 8.0);
}
