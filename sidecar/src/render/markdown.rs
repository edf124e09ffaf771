//! A document as GitHub-flavoured Markdown, for an incident's write-up.

use std::io::{self, Write};

use super::document::{Block, Document, Table};
use super::text::printable;

pub(super) fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    let labelled =
        |label: &str| if label.is_empty() { String::new() } else { format!("**{label}:** ") };
    for (index, block) in document.blocks.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        match block {
            Block::Lead(text) => writeln!(out, "**{}**", escape(text)),
            Block::Aside(text) => writeln!(out, "{}", paragraph(text)),
            Block::Warning(text) => writeln!(out, "> **Warning:** {}", escape(text)),
            Block::Failure(text) => writeln!(out, "> **Failed:** {}", escape(text)),
            Block::Heading(text) => writeln!(out, "## {}", escape(text)),
            Block::Entry(text) => writeln!(out, "### {}", escape(text)),
            Block::Text(label, text) => writeln!(out, "{}{}", labelled(label), paragraph(text)),
            Block::Sql(label, text) => writeln!(out, "> {}{}", labelled(label), paragraph(text)),
            Block::Code(lines) => writeln!(out, "```sql\n{}\n```", lines.join("\n")),
            Block::Table(table) => write_table(table, out),
            Block::Notes(notes) => {
                writeln!(out, "## Notes\n")?;
                notes.iter().try_for_each(|note| writeln!(out, "- {}", escape(note)))
            }
        }?;
    }
    Ok(())
}

fn write_table(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    if table.header.is_empty() {
        let mut items = table.rows.iter();
        return items
            .try_for_each(|row| writeln!(out, "- {}: {}", escape(&row[0]), escape(&row[1])));
    }
    let mut line = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
    line(table.header.iter().map(|title| escape(title)).collect())?;
    let alignment = |column| if table.is_text(column) { "---" } else { "---:" }.into();
    line((0..table.header.len()).map(alignment).collect())?;
    table.rows.iter().try_for_each(|row| line(row.iter().map(|cell| escape(cell)).collect()))
}

/// At the start of a line, these would begin a list or a rule.
fn paragraph(text: &str) -> String {
    let text = escape(text);
    if text.starts_with(['-', '+', '=']) { format!("\\{text}") } else { text }
}

/// Leaves no markup, HTML, link or mention. An underscore inside a word is none, and stays, so
/// that a tag can be searched for.
fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text).trim().chars().collect();
    let is_alphanumeric = |at: usize| chars.get(at).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &c) in chars.iter().enumerate() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if is_alphanumeric(at.wrapping_sub(1)) && is_alphanumeric(at + 1) => {
                escaped.push(c)
            }
            ':' if chars.get(at + 1) == Some(&'/') => escaped.push_str("\\:"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '@' | '$' => {
                escaped.extend(['\\', c])
            }
            _ => escaped.push(c),
        }
    }
    escaped
}
