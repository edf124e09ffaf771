//! What a real ProxySQL's admin interface answered, and a port that records or repeats it.
//!
//! With `proxysql` on PATH, `HOLDTIME_TEST_RECORD=1 cargo test --test live` writes the files of
//! `recorded/` anew. That is needed whenever one of the sidecar's queries changes.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sqlx::mysql::MySqlConnectOptions;
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Executor, Row};

const COM_QUERY: u8 = 3;
/// Long passwords, protocol 4.1, secure connection and plugin authentication. There is no TLS.
const CAPABILITIES: u32 = 0x1 | 0x200 | 0x8000 | 0x8_0000;
const OK: [u8; 7] = [0, 0, 0, 2, 0, 0, 0];
const END_OF_ROWS: [u8; 5] = [0xfe, 0, 0, 2, 0];

/// Each has a `query`, and `columns` with `rows`, or an `error`.
pub type Exchanges = Vec<Value>;

pub struct Port {
    pub address: String,
    /// All that it has been asked, with its answers.
    pub exchanges: Arc<Mutex<Exchanges>>,
}

fn path(name: &str) -> String {
    format!("{}/tests/live/recorded/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))
}

pub fn load(name: &str) -> Exchanges {
    let text = std::fs::read_to_string(path(name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn is_change(exchange: &Value) -> bool {
    ["UPDATE", "LOAD"].iter().any(|verb| exchange["query"].as_str().unwrap().starts_with(verb))
}

impl Port {
    pub fn recording(options: MySqlConnectOptions) -> Self {
        let runtime = tokio::runtime::Handle::current();
        Self::serve(move |query, _| {
            let ask = async { options.connect().await?.fetch_all(AssertSqlSafe(query)).await };
            let rows = match runtime.block_on(ask) {
                Ok(rows) => rows,
                Err(error) => {
                    return json!({ "error": error.as_database_error().unwrap().message() });
                }
            };
            let columns: Vec<_> =
                rows.iter().take(1).flat_map(Row::columns).map(Column::name).collect();
            let values = |row: &sqlx::mysql::MySqlRow| -> Vec<Option<String>> {
                (0..columns.len()).map(|column| row.get_unchecked(column)).collect()
            };
            json!({ "columns": columns, "rows": rows.iter().map(values).collect::<Vec<_>>() })
        })
    }

    /// A query gets the answers that it had after as many changes, in their order, and then the
    /// last one again.
    pub fn repeating(recorded: Exchanges) -> Self {
        Self::serve(move |query, asked| {
            let (changes, is_it) =
                (asked.iter().filter(|it| is_change(it)).count(), |it: &&Value| {
                    it["query"] == query
                });
            let again = asked.iter().rev().take_while(|it| !is_change(it)).filter(is_it).count();
            let stages: Vec<_> = recorded.split_inclusive(is_change).take(changes + 1).collect();
            let now = stages.get(changes).into_iter().copied().flatten().filter(is_it).nth(again);
            let answer = now.or_else(|| stages.iter().copied().flatten().rfind(is_it));
            let answer = answer.or_else(|| recorded.iter().find(is_it));
            answer
                .cloned()
                .unwrap_or_else(|| json!({ "error": format!("not in the recording: {query}") }))
        })
    }

    pub fn save_if_asked(&self, name: &str) {
        if std::env::var_os("HOLDTIME_TEST_RECORD").is_some() {
            let lines: String =
                self.exchanges.lock().unwrap().iter().map(|it| format!("{it}\n")).collect();
            std::fs::write(path(name), lines).unwrap();
        }
    }

    /// `answer` is given the query and the exchanges so far.
    fn serve(answer: impl Fn(&str, &[Value]) -> Value + Send + Sync + 'static) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let port =
            Self { address: listener.local_addr().unwrap().to_string(), exchanges: Arc::default() };
        let exchanges = Arc::clone(&port.exchanges);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (answer, exchanges) = (Arc::clone(&answer), Arc::clone(&exchanges));
                std::thread::spawn(move || {
                    converse(stream, |query| {
                        let mut exchanges = exchanges.lock().unwrap();
                        let mut exchange = answer(query, &exchanges);
                        exchange["query"] = query.into();
                        exchanges.push(exchange.clone());
                        exchange
                    })
                });
            }
        });
        port
    }
}

/// MySQL's text protocol, with any password.
fn converse(mut stream: TcpStream, answer: impl Fn(&str) -> Value) -> io::Result<()> {
    let [a, b, c, d] = CAPABILITIES.to_le_bytes();
    let greeting: [&[u8]; 5] = [
        b"\x0a8.4.0\0\x01\0\0\0aaaaaaaa\0",
        &[a, b, 45, 2, 0, c, d, 21],
        &[0; 10],
        b"bbbbbbbbbbbb\0",
        b"mysql_native_password\0",
    ];
    send(&mut stream, 0, [greeting.concat()])?;
    receive(&mut stream)?;
    send(&mut stream, 2, [OK.into()])?;
    while let [COM_QUERY, query @ ..] = &receive(&mut stream)?[..] {
        send(&mut stream, 1, packets(&answer(&String::from_utf8_lossy(query))))?;
    }
    Ok(())
}

fn packets(answer: &Value) -> Vec<Vec<u8>> {
    if let Some(error) = answer["error"].as_str() {
        return vec![[b"\xff\x15\x04#28000", error.as_bytes()].concat()];
    }
    let [columns, rows] = ["columns", "rows"].map(|key| answer[key].as_array().unwrap());
    if columns.is_empty() {
        return vec![OK.into()];
    }
    let text = |value: &Value| match value.as_str() {
        Some(text) => {
            [&[0xfc][..], &u16::try_from(text.len()).unwrap().to_le_bytes(), text.as_bytes()]
                .concat()
        }
        None => vec![0xfb],
    };
    let column = |name| {
        [&b"\x03def\0\0\0"[..], &text(name), b"\0\x0c\x21\0\x0f\0\0\0\xfd\0\0\0\0\0"].concat()
    };
    let rows = rows.iter().map(|row| row.as_array().unwrap().iter().flat_map(text).collect());
    let head = [vec![columns.len() as u8]].into_iter().chain(columns.iter().map(column));
    head.chain([END_OF_ROWS.into()]).chain(rows).chain([END_OF_ROWS.into()]).collect()
}

fn send(
    stream: &mut TcpStream,
    first: usize,
    packets: impl IntoIterator<Item = Vec<u8>>,
) -> io::Result<()> {
    let framed = |(index, packet): (usize, Vec<u8>)| {
        [&packet.len().to_le_bytes()[..3], &[(first + index) as u8], &packet].concat()
    };
    stream.write_all(&packets.into_iter().enumerate().flat_map(framed).collect::<Vec<_>>())
}

fn receive(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut head = [0; 4];
    stream.read_exact(&mut head)?;
    let mut packet = vec![0; (u32::from_le_bytes(head) & 0xff_ffff) as usize];
    stream.read_exact(&mut packet).map(|()| packet)
}
