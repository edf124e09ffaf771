//! `proxysql.cnf`, which is in libconfig's syntax, read into a JSON value.

use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_until, take_while, take_while1};
use nom::character::complete::{anychar, char, one_of};
use nom::combinator::{all_consuming, cut, fail, map_opt, opt, recognize};
use nom::multi::{many0, many0_count, many1};
use nom::sequence::{delimited, preceded, terminated};
use nom::{Finish, IResult, Parser};
use serde_json::Value;

const DEEPEST_NESTING: u8 = 16;

pub(super) fn parse(text: &str) -> Result<Value, String> {
    let parsed = all_consuming(delimited(blank, |input| entries(input, 0), blank)).parse(text);
    parsed.finish().map(|(_, document)| document).map_err(|error| {
        let line = 1 + text[..text.len() - error.input.len()].matches('\n').count();
        format!("neither JSON nor a proxysql.cnf: line {line} cannot be read")
    })
}

fn entries(input: &str, depth: u8) -> IResult<&str, Value> {
    let name = take_while1(|c: char| c.is_ascii_alphanumeric() || "_-*".contains(c));
    let entry = (name, blank, one_of("=:"), blank, cut(|input| value(input, depth)));
    let entry = entry.map(|(name, .., value)| (name.to_owned(), value));
    many0(terminated(entry, separator)).map(Value::from_iter).parse(input)
}

fn value(input: &str, depth: u8) -> IResult<&str, Value> {
    if depth == DEEPEST_NESTING {
        return fail().parse(input);
    }
    let group = terminated(|input| entries(input, depth + 1), char('}'));
    let items = many0(terminated(|input| value(input, depth + 1), separator));
    let word = take_while1(|c: char| c.is_ascii_alphanumeric() || "+-.".contains(c));
    alt((
        preceded((char('{'), blank), cut(group)),
        preceded((one_of("(["), blank), cut(terminated(items, one_of(")]")))).map(Value::from),
        many1(terminated(string, blank)).map(|parts| parts.concat().into()),
        map_opt(word, scalar),
    ))
    .parse(input)
}

/// A backslash escapes a quote or itself. Before anything else it stays, as in a rule's `\s`.
fn string(input: &str) -> IResult<&str, String> {
    let escaped = preceded(char('\\'), recognize(one_of("\"\\")));
    let part = alt((is_not("\"\\"), escaped, recognize((char('\\'), anychar))));
    delimited(char('"'), many0(part), char('"')).map(|parts| parts.concat()).parse(input)
}

fn scalar(word: &str) -> Option<Value> {
    let word = word.to_ascii_lowercase();
    let word = word.trim_end_matches('l');
    match word.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok().map(Value::from),
        None => (word.parse::<bool>().is_ok() || word.parse::<f64>().is_ok()).then(|| word.into()),
    }
}

fn separator(input: &str) -> IResult<&str, ()> {
    (blank, opt(one_of(",;")), blank).map(drop).parse(input)
}

fn blank(input: &str) -> IResult<&str, ()> {
    let line_comment = recognize((alt((tag("#"), tag("//"))), take_while(|c| c != '\n')));
    let block_comment = recognize((tag("/*"), take_until("*/"), tag("*/")));
    many0_count(alt((take_while1(char::is_whitespace), line_comment, block_comment)))
        .map(drop)
        .parse(input)
}
