//! The findings for a terminal, or as JSON.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::{Finding, Status};
use crate::render::text::{counted, json, printable};

const WIDTH: usize = 100;
const INDENT: &str = "         ";

pub(crate) fn print(findings: &[Finding], as_json: bool, out: &mut dyn Write) -> io::Result<()> {
    if as_json {
        return writeln!(out, "{}", json(&serde_json::json!({ "findings": findings }))?);
    }
    for Finding { check, status, message, fix } in findings {
        let (word, style) = match status {
            Status::Ok => ("ok", AnsiColor::Green.on_default()),
            Status::Unknown => ("unknown", Style::new().dimmed()),
            Status::Advice => ("advice", AnsiColor::Cyan.on_default()),
            Status::Warning => ("warning", AnsiColor::Yellow.on_default().bold()),
            Status::Failed => ("FAILED", AnsiColor::Red.on_default().bold()),
        };
        let text = printable(&format!("{check}: {message}"));
        let lines =
            textwrap::wrap(&text, textwrap::Options::new(WIDTH - INDENT.len()).break_words(false));
        writeln!(out, "{style}{word:8}{style:#} {}", lines.join(&format!("\n{INDENT}")))?;
        // Never wrapped, so that they can be copied.
        fix.iter()
            .try_for_each(|statement| writeln!(out, "{INDENT}    {}", printable(statement)))?;
    }
    let count = |status| findings.iter().filter(|finding| finding.status == status).count() as u64;
    write!(
        out,
        "\n{} failed, {}, {} not checked.",
        count(Status::Failed),
        counted(count(Status::Warning), "warning"),
        count(Status::Unknown)
    )?;
    if findings.iter().any(|finding| !finding.fix.is_empty()) {
        write!(
            out,
            " The statements are for ProxySQL's admin interface, unless they say otherwise. None was run."
        )?;
    }
    writeln!(out)
}
