//! The report in 100 columns. Styles are always written; the stream drops them where unwanted.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::report::Report;
use super::sections::{LEGEND, Section, scope, sections};
use super::text::printable;

const WIDTH: usize = 100;
const GAP: &str = "  ";
/// Room for the number, in brackets, under which a cut name is given in full.
const MARK_WIDTH: usize = 8;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const PLAIN: Style = Style::new();
const WARNING: Style = AnsiColor::Yellow.on_default();

pub(super) fn write(report: &Report, top: usize, out: &mut dyn Write) -> io::Result<()> {
    paragraph("", &report.summary, BOLD, out)?;
    paragraph("", &scope(report), DIM, out)?;
    if !report.warnings.is_empty() {
        writeln!(out)?;
    }
    for warning in &report.warnings {
        paragraph("warning: ", warning, WARNING, out)?;
    }
    let mut cut_names = Vec::new();
    for section in sections(report, top) {
        writeln!(out, "\n{BOLD}{}{BOLD:#}", section.title)?;
        table(&section, &mut cut_names, out)?;
    }
    writeln!(out)?;
    for (index, name) in cut_names.iter().enumerate() {
        paragraph(&format!("[{}] ", index + 1), name, PLAIN, out)?;
    }
    paragraph("", LEGEND, DIM, out)?;
    report.notes.iter().try_for_each(|note| paragraph("", note, DIM, out))
}

fn paragraph(label: &str, text: &str, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let indent = " ".repeat(label.width());
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(label)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = printable(text);
    textwrap::wrap(&text, options)
        .iter()
        .try_for_each(|line| writeln!(out, "{style}{line}{style:#}"))
}

fn table(section: &Section, cut_names: &mut Vec<String>, out: &mut dyn Write) -> io::Result<()> {
    let header: Vec<String> = section.header.iter().map(|title| title.to_uppercase()).collect();
    let rows = section.rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect());
    let rows: Vec<Vec<String>> = rows.collect();
    let widest = |column: usize| {
        let cells = rows.iter().chain([&header]).filter_map(|row| row.get(column));
        cells.map(|cell| cell.width()).max().unwrap_or(0)
    };
    let mut widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(widest).collect();

    if header.is_empty() {
        return rows.iter().try_for_each(|row| {
            paragraph(&format!("{:width$}{GAP}", row[0], width = widths[0]), &row[1], PLAIN, out)
        });
    }
    let others: usize = widths[1..].iter().map(|width| width + GAP.len()).sum();
    widths[0] = widths[0].min(WIDTH.saturating_sub(others).max(MARK_WIDTH));
    line(&header, &widths, section.text_columns, DIM, out)?;
    for mut row in rows {
        row[0] = fit(&row[0], widths[0], cut_names);
        line(&row, &widths, section.text_columns, PLAIN, out)?;
    }
    section.footer.iter().try_for_each(|footer| paragraph("", footer, DIM, out))
}

fn line(
    cells: &[String],
    widths: &[usize],
    text_columns: usize,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let pad = |(column, (cell, width)): (usize, (&String, &usize))| {
        let padding = " ".repeat(width.saturating_sub(cell.width()));
        if column < text_columns { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
    };
    let cells: Vec<String> = cells.iter().zip(widths).enumerate().map(pad).collect();
    writeln!(out, "{style}{}{style:#}", cells.join(GAP))
}

/// Cuts a name that is too wide, and numbers it so that it can be given in full below.
fn fit(name: &str, width: usize, cut_names: &mut Vec<String>) -> String {
    if name.width() <= width {
        return name.into();
    }
    let index = cut_names.iter().position(|cut| cut == name).unwrap_or_else(|| {
        cut_names.push(name.into());
        cut_names.len() - 1
    });
    let mark = format!("… [{}]", index + 1);
    let mut room = width.saturating_sub(mark.width());
    let fits = |c: &char| {
        room.checked_sub(c.width().unwrap_or(0).max(1)).map(|left| room = left).is_some()
    };
    name.chars().take_while(fits).chain(mark.chars()).collect()
}
