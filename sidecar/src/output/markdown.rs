//! The report as GitHub-flavoured Markdown, for an incident's write-up.

use std::io::{self, Write};

use super::report::Report;
use super::sections::{LEGEND, Section, scope, sections};
use super::text::printable;

pub(super) fn write(report: &Report, top: usize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "**{}**\n\n{}", escape(&report.summary), escape(&scope(report)))?;
    for warning in &report.warnings {
        writeln!(out, "\n> **Warning:** {}", escape(warning))?;
    }
    for section in sections(report, top) {
        writeln!(out, "\n## {}\n", escape(section.title))?;
        table(&section, out)?;
    }
    writeln!(out, "\n## Notes\n\n- {}", escape(LEGEND))?;
    report.notes.iter().try_for_each(|note| writeln!(out, "- {}", escape(note)))
}

fn table(section: &Section, out: &mut dyn Write) -> io::Result<()> {
    if section.header.is_empty() {
        let mut items = section.rows.iter();
        return items
            .try_for_each(|row| writeln!(out, "- {}: {}", escape(&row[0]), escape(&row[1])));
    }
    let mut line = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
    line(section.header.iter().map(|title| escape(title)).collect())?;
    let alignment = |column| if column < section.text_columns { "---" } else { "---:" }.into();
    line((0..section.header.len()).map(alignment).collect())?;
    for row in &section.rows {
        line(row.iter().map(|cell| escape(cell)).collect())?;
    }
    section.footer.iter().try_for_each(|footer| writeln!(out, "\n{}", escape(footer)))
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
