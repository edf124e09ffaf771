//! Writes records in every layout, for the tests.

use std::borrow::Cow;

use serde_json::json;

use crate::record::{Command, Record, Side, Statement};

pub const T0: i64 = 1_798_168_128_000_000;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Format {
    V1_2_1,
    V2_0_6,
    V2_4_5,
    V2_5_2,
    V3_0_1,
    V2026,
    Json,
    Postgres,
    PostgresJson,
}

/// The MySQL side's.
pub const FORMATS: [Format; 7] = [
    Format::V1_2_1,
    Format::V2_0_6,
    Format::V2_4_5,
    Format::V2_5_2,
    Format::V3_0_1,
    Format::V2026,
    Format::Json,
];

#[derive(Clone, Debug)]
pub struct Sample {
    pub format: Format,
    pub command: Command,
    pub thread_id: u64,
    pub hostgroup: Option<u32>,
    pub rows: u64,
    pub insert_id: u64,
    pub digest: u64,
    pub text: Vec<u8>,
    pub name: String,
    pub client: String,
    pub server: &'static str,
    pub start: i64,
}

pub fn sample(format: Format, thread_id: u64, text: &[u8]) -> Sample {
    let (command, hostgroup, digest) = (Command::Query, Some(0), 0x9E73_B879_86E5_746F);
    Sample {
        format,
        command,
        thread_id,
        hostgroup,
        rows: 1,
        insert_id: 0,
        digest,
        text: text.into(),
        name: String::new(),
        client: "10.0.0.1:4000".into(),
        server: "db:3306",
        start: T0,
    }
}

fn integer(value: u64) -> Vec<u8> {
    let bytes = value.to_le_bytes();
    match value {
        ..251 => vec![bytes[0]],
        251..0x1_0000 => [&[252], &bytes[..2]].concat(),
        0x1_0000..0x100_0000 => [&[253], &bytes[..3]].concat(),
        _ => [&[254], &bytes[..]].concat(),
    }
}

fn string(text: &[u8]) -> Vec<u8> {
    [&integer(text.len() as u64), text].concat()
}

impl Sample {
    fn side(&self) -> Side {
        if self.format >= Format::Postgres { Side::Postgres } else { Side::MySql }
    }

    pub fn json(&self) -> serde_json::Value {
        let events = match self.side() {
            Side::MySql => ["COM_QUERY", "COM_STMT_PREPARE", "COM_STMT_EXECUTE", ""],
            Side::Postgres => [
                "PGSQL_SIMPLE_QUERY",
                "PGSQL_STMT_PREPARE",
                "PGSQL_STMT_EXECUTE",
                "PGSQL_STMT_DESCRIBE",
            ],
        };
        let event = events[self.command as usize];
        let mut record = json!({
            "client": self.client, "digest": format!("0x{:016X}", self.digest), "duration_us": 250,
            "endtime_timestamp_us": self.start + 250, "event": event, "hostgroup_id": self.hostgroup.map_or(-1, i64::from),
            "last_insert_id": self.insert_id, "query": String::from_utf8_lossy(&self.text), "rows_affected": self.rows,
            "schemaname": "shop", "starttime_timestamp_us": self.start, "thread_id": self.thread_id, "username": "app",
            "starttime": "2026-12-25 03:08:48.000000", "endtime": "2026-12-25 03:08:48.000250",
        });
        if self.hostgroup.is_some() {
            record["server"] = self.server.into();
        }
        if !self.name.is_empty() {
            record["client_stmt_name"] = self.name.clone().into();
        }
        record
    }

    pub fn bytes(&self) -> Vec<u8> {
        if matches!(self.format, Format::Json | Format::PostgresJson) {
            return format!("{}\n", self.json()).into();
        }
        let prepared = self.command != Command::Query;
        let (like, types, statement_id) = match self.format {
            Format::Postgres => (Format::V2_4_5, [0, 16, 14, 15], string(self.name.as_bytes())),
            Format::V2026 => (self.format, [0, 19, 18, 0], integer(7)),
            _ => (self.format, [0, 17, 16, 0], integer(7)),
        };
        let since = |format, bytes: Vec<u8>| if like >= format { bytes } else { Vec::new() };
        let body = [
            vec![types[self.command as usize]],
            integer(self.thread_id),
            [string(b"app"), string(b"shop"), string(self.client.as_bytes())].concat(),
            self.hostgroup.map_or(integer(u64::MAX), |id| {
                [integer(id.into()), string(self.server.as_bytes())].concat()
            }),
            [integer(self.start as u64), integer(self.start as u64 + 250)].concat(),
            since(Format::V2_4_5, if prepared { statement_id } else { Vec::new() }),
            since(Format::V2_0_6, integer(self.rows)),
            since(Format::V2_5_2, integer(self.insert_id)),
            since(Format::V2_0_6, integer(self.rows)),
            integer(self.digest),
            string(&self.text),
            since(
                Format::V3_0_1,
                if self.command == Command::Execute {
                    vec![1, 0, 0xFB, 8, 0xFF]
                } else {
                    Vec::new()
                },
            ),
        ]
        .concat();
        let length = body.len() as u64 + u64::from(self.format >= Format::V2_4_5 && !prepared);
        [&length.to_le_bytes()[..], &body].concat()
    }

    pub fn expected(&self) -> Record<'static> {
        let text = |text: &'static str| Cow::Borrowed(text.as_bytes());
        Record::Statement(Statement {
            side: self.side(),
            name: self.name.clone().into_bytes().into(),
            command: self.command,
            thread_id: self.thread_id,
            user: text("app"),
            schema: text("shop"),
            client: self.client.clone().into_bytes().into(),
            hostgroup: self.hostgroup,
            server: text(if self.hostgroup.is_some() { self.server } else { "" }),
            start: self.start,
            end: self.start + 250,
            text: self.text.clone().into(),
            insert_id: (self.format >= Format::V2_5_2 && self.format != Format::Postgres)
                .then_some(self.insert_id != 0 && self.rows != 0),
            rows_affected: (self.format >= Format::V2_0_6).then_some(self.rows),
            undigested: self.digest == 0,
            ..Statement::default()
        })
    }
}

/// One line of the audit log.
pub fn audit(event: &str, thread_id: u64, client: &str, at: i64) -> Vec<u8> {
    let record = json!({
        "client_addr": client, "event": event, "extra_info": "", "thread_id": thread_id, "timestamp": at / 1000,
    });
    format!("{record}\n").into()
}
