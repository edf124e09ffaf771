//! JSON records of the events log and the audit log, also as log shippers leave them: keys in any
//! order, keys added, numbers quoted, pretty-printed, or wrapped in an envelope.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::attempt::{Attempt, MAX_RECORD_BYTES};
use crate::item::DamageKind;
use crate::record::{Audit, AuditEvent, Command, Record, Side, Statement};
use crate::time::{LATEST_TIMESTAMP, MILLISECOND, Micros};

/// A record can be a string in an envelope that is itself a string in another, up to this depth.
const MAX_ENVELOPES: usize = 4;
pub(super) const UNDIGESTED: &[u8] = b"0x0000000000000000";

/// Reads the object that `bytes` begins with.
pub(super) fn parse(bytes: &[u8]) -> Attempt<'_> {
    let bytes = &bytes[..bytes.len().min(MAX_RECORD_BYTES)];
    match outer_object(bytes) {
        Ok((Object::Record(record), length)) => Attempt::Record(record, length),
        Ok((Object::Envelope(kind, text), length)) => match unwrap(text) {
            Some(record) => Attempt::Record(record, length),
            None => Attempt::Unusable(kind, length),
        },
        Ok((Object::Other(kind), length)) => Attempt::Unusable(kind, length),
        Err(error) if !error.is_eof() => Attempt::Mismatch,
        Err(_) if bytes.len() == MAX_RECORD_BYTES => Attempt::Unusable(DamageKind::TooLong, 1),
        Err(_) => Attempt::Incomplete,
    }
}

/// The object and its length, with the strings in it left as they are.
fn outer_object(bytes: &[u8]) -> serde_json::Result<(Object<'_>, usize)> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
    let object = values.next().transpose()?.unwrap_or(Object::Other(DamageKind::Garbage));
    Ok((object, values.byte_offset()))
}

/// A loop and not recursion, so that each envelope is freed before the next is opened.
fn unwrap(mut text: Cow<'_, [u8]>) -> Option<Record<'static>> {
    for _ in 0..MAX_ENVELOPES {
        text = match outer_object(&text).ok()?.0 {
            Object::Record(record) => return Some(record.into_owned()),
            Object::Envelope(_, inner) => Cow::Owned(inner.into_owned()),
            Object::Other(_) => break,
        };
    }
    None
}

/// A well-formed object.
enum Object<'a> {
    Record(Record<'a>),
    /// Why it is no record, and a string in it that may hold one.
    Envelope(DamageKind, Cow<'a, [u8]>),
    Other(DamageKind),
}

#[derive(Default)]
enum Value<'a> {
    #[default]
    Absent,
    Integer(i64),
    Text(Cow<'a, [u8]>),
    /// An object that is, or wraps, a record.
    Record(Box<Record<'a>>),
    /// An object with a string that may hold a record.
    Envelope(Cow<'a, [u8]>),
}

#[derive(Default)]
struct Fields<'a> {
    event: Value<'a>,
    thread_id: Value<'a>,
    user: Value<'a>,
    schema: Value<'a>,
    client: Value<'a>,
    client_addr: Value<'a>,
    hostgroup: Value<'a>,
    server: Value<'a>,
    start: Value<'a>,
    end: Value<'a>,
    duration: Value<'a>,
    timestamp: Value<'a>,
    query: Value<'a>,
    name: Value<'a>,
    digest: Value<'a>,
    rows_affected: Value<'a>,
    insert_id: Value<'a>,
    errno: Value<'a>,
    sqlstate: Value<'a>,
    error: Value<'a>,
    extra_info: Value<'a>,
    /// The value of some other key that may hold the record: the shipper's `log` or `message`.
    wrapped: Value<'a>,
}

impl<'a> Value<'a> {
    fn integer(&self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(*integer),
            Self::Text(text) => str::from_utf8(text).ok()?.parse().ok(),
            _ => None,
        }
    }

    fn text(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    fn may_hold_record(&self) -> bool {
        matches!(self, Self::Text(text)
            if text.starts_with(b"{") && memchr::memmem::find(text, b"thread_id").is_some())
    }
}

impl<'a> Fields<'a> {
    fn read<M: MapAccess<'a>>(mut map: M) -> Result<Self, M::Error> {
        let mut fields = Self::default();
        while let Some(key) = map.next_key::<Value<'a>>()? {
            let key = key.text().unwrap_or_default();
            let value =
                if *key == *b"query" { map.next_value_seed(AnyBytes)? } else { map.next_value()? };
            let field = match &*key {
                _ if matches!(value, Value::Record(_) | Value::Envelope(_)) => &mut fields.wrapped,
                b"event" => &mut fields.event,
                b"thread_id" => &mut fields.thread_id,
                b"username" => &mut fields.user,
                b"schemaname" => &mut fields.schema,
                b"client" => &mut fields.client,
                b"client_addr" => &mut fields.client_addr,
                b"hostgroup_id" => &mut fields.hostgroup,
                b"server" => &mut fields.server,
                b"starttime_timestamp_us" => &mut fields.start,
                b"endtime_timestamp_us" => &mut fields.end,
                b"duration_us" => &mut fields.duration,
                b"timestamp" => &mut fields.timestamp,
                b"query" => &mut fields.query,
                b"client_stmt_name" => &mut fields.name,
                b"digest" => &mut fields.digest,
                b"rows_affected" => &mut fields.rows_affected,
                b"last_insert_id" => &mut fields.insert_id,
                b"errno" => &mut fields.errno,
                b"sqlstate" => &mut fields.sqlstate,
                b"error" => &mut fields.error,
                b"extra_info" => &mut fields.extra_info,
                _ if value.may_hold_record() => &mut fields.wrapped,
                _ => continue,
            };
            // A shipper's own `event` or `client` object must not displace the proxy's value.
            if !matches!(value, Value::Absent) {
                *field = value;
            }
        }
        Ok(fields)
    }

    fn into_object(mut self) -> Object<'a> {
        let wrapped = std::mem::take(&mut self.wrapped);
        match (self.own_record(), wrapped) {
            (Ok(record), _) => Object::Record(record),
            (Err(_), Value::Record(record)) => Object::Record(*record),
            (Err(kind), Value::Text(text) | Value::Envelope(text)) => Object::Envelope(kind, text),
            (Err(kind), _) => Object::Other(kind),
        }
    }

    fn own_record(mut self) -> Result<Record<'a>, DamageKind> {
        let event = std::mem::take(&mut self.event).text().ok_or(DamageKind::Garbage)?;
        let thread_id = self.thread_id.integer().ok_or(DamageKind::Garbage)? as u64;
        let record = match command(&event) {
            Some((side, command)) => self.statement(side, command, thread_id),
            None if matches!(self.start, Value::Absent) => self.audit(&event, thread_id),
            None => return Err(DamageKind::UnknownEvent),
        };
        record.ok_or(DamageKind::Garbage)
    }

    fn statement(self, side: Side, command: Command, thread_id: u64) -> Option<Record<'a>> {
        let start = moment(self.start.integer()?)?;
        let end = self.end.integer().or_else(|| start.checked_add(self.duration.integer()?))?;
        let insert_id = self.insert_id.integer().is_some_and(|id| id != 0);
        let rows_affected = self.rows_affected.integer().map(i64::cast_unsigned);
        Some(Record::Statement(Statement {
            side,
            command,
            thread_id,
            hostgroup: u32::try_from(self.hostgroup.integer()?).ok(),
            start,
            end: moment(end)?,
            insert_id: Some(insert_id && rows_affected != Some(0)),
            rows_affected,
            sqlstate: self.sqlstate.text().and_then(|code| sqlstate(&code)),
            errno: self.errno.integer().and_then(|errno| u32::try_from(errno).ok()),
            undigested: self.digest.text().is_some_and(|text| *text == *UNDIGESTED),
            text: self.query.text()?,
            user: self.user.text().unwrap_or_default(),
            schema: self.schema.text().unwrap_or_default(),
            client: self.client.text().unwrap_or_default(),
            server: self.server.text().unwrap_or_default(),
            error: self.error.text().unwrap_or_default(),
            name: self.name.text().unwrap_or_default(),
        }))
    }

    /// Releases keep adding events, so any name will do.
    fn audit(self, name: &[u8], thread_id: u64) -> Option<Record<'a>> {
        let at = moment(self.timestamp.integer()?.checked_mul(MILLISECOND)?)?;
        let client = self.client_addr.text().unwrap_or_default();
        let (side, name) = match name.strip_prefix(b"PGSQL_") {
            Some(name) => (Side::Postgres, name),
            None => (Side::MySql, name.strip_prefix(b"MySQL_").unwrap_or_default()),
        };
        let event = match name {
            b"Client_Connect_OK" | b"Client_Connect_Passthrough_OK" => AuditEvent::Connect,
            b"Client_Quit" => AuditEvent::Quit,
            // A failed PREPARE writes a close too, without `extra_info`; the session lives on.
            b"Client_Close" if !matches!(self.extra_info, Value::Absent) => AuditEvent::Close,
            _ => AuditEvent::Other,
        };
        Some(Record::Audit(Audit { side, event, thread_id, client, at }))
    }
}

#[inline]
pub(super) fn command(event: &[u8]) -> Option<(Side, Command)> {
    Some(match event {
        b"COM_QUERY" => (Side::MySql, Command::Query),
        b"COM_STMT_PREPARE" => (Side::MySql, Command::Prepare),
        b"COM_STMT_EXECUTE" => (Side::MySql, Command::Execute),
        b"PGSQL_SIMPLE_QUERY" => (Side::Postgres, Command::Query),
        b"PGSQL_STMT_PREPARE" => (Side::Postgres, Command::Prepare),
        b"PGSQL_STMT_DESCRIBE" => (Side::Postgres, Command::Describe),
        b"PGSQL_STMT_EXECUTE" => (Side::Postgres, Command::Execute),
        _ => return None,
    })
}

/// `00000` is success.
pub(super) fn sqlstate(code: &[u8]) -> Option<[u8; 5]> {
    code.try_into().ok().filter(|code| code != b"00000")
}

pub(super) fn moment(at: Micros) -> Option<Micros> {
    (0..LATEST_TIMESTAMP).contains(&at).then_some(at)
}

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor;
        impl<'a> Visitor<'a> for ObjectVisitor {
            type Value = Object<'a>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<M: MapAccess<'a>>(self, map: M) -> Result<Object<'a>, M::Error> {
                Ok(Fields::read(map)?.into_object())
            }
        }
        deserializer.deserialize_map(ObjectVisitor)
    }
}

impl<'a> Deserialize<'a> for Value<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

/// Reads a string that need not be UTF-8.
struct AnyBytes;

impl<'a> DeserializeSeed<'a> for AnyBytes {
    type Value = Value<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Value<'a>, D::Error> {
        deserializer.deserialize_bytes(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'a> Visitor<'a> for ValueVisitor {
    type Value = Value<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Value<'a>, E> {
        Ok(Value::Text(Cow::Borrowed(text.as_bytes())))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'a>, E> {
        Ok(Value::Text(Cow::Owned(text.into())))
    }

    fn visit_borrowed_bytes<E>(self, text: &'a [u8]) -> Result<Value<'a>, E> {
        Ok(Value::Text(Cow::Borrowed(text)))
    }

    fn visit_bytes<E>(self, text: &[u8]) -> Result<Value<'a>, E> {
        Ok(Value::Text(Cow::Owned(text.into())))
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Value<'a>, E> {
        Ok(Value::Integer(integer))
    }

    /// The proxy prints a negative number as unsigned; this wraps it back.
    fn visit_u64<E>(self, integer: u64) -> Result<Value<'a>, E> {
        Ok(Value::Integer(integer as i64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value<'a>, E> {
        Ok(Value::Integer(number as i64))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value<'a>, E> {
        Ok(Value::Absent)
    }

    fn visit_unit<E>(self) -> Result<Value<'a>, E> {
        Ok(Value::Absent)
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<Value<'a>, S::Error> {
        // Not `IgnoredAny`, which has no limit on nesting.
        while items.next_element::<Value<'a>>()?.is_some() {}
        Ok(Value::Absent)
    }

    fn visit_map<M: MapAccess<'a>>(self, map: M) -> Result<Value<'a>, M::Error> {
        Ok(match Fields::read(map)?.into_object() {
            Object::Record(record) => Value::Record(Box::new(record)),
            Object::Envelope(_, text) => Value::Envelope(text),
            Object::Other(_) => Value::Absent,
        })
    }
}
