//! A document in so many columns. Styles are always written; the stream drops them where unwanted.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Width, presets};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::document::{Block, Document, Layout, Table};
use super::text::printable;

pub(crate) const WIDTH: usize = 100;
/// However much stands before it.
const NARROWEST_TEXT: u16 = 24;
const GAP: u16 = 2;
/// Room for the number, in brackets, under which a cut name is given in full.
const MARK_WIDTH: usize = 8;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const PLAIN: Style = Style::new();
const WARNING: Style = AnsiColor::Yellow.on_default();
const FAILURE: Style = AnsiColor::Red.on_default();
const SQL: Style = AnsiColor::Cyan.on_default();

struct Writer<'a> {
    out: &'a mut dyn Write,
    width: usize,
    /// Under an entry, the room that its number takes.
    indent: usize,
    /// They are given in full at the end.
    cut_names: Vec<String>,
}

pub(crate) fn write(document: &Document, width: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer { out, width, indent: 0, cut_names: Vec::new() };
    let mut before = None;
    for block in &document.blocks {
        writer.block(block, before.replace(block))?;
    }
    Ok(())
}

impl Writer<'_> {
    fn block(&mut self, block: &Block, before: Option<&Block>) -> io::Result<()> {
        let is_set_off = match (block, before) {
            (Block::Entry(_), Some(Block::Heading(_))) => false,
            (Block::Warning(_) | Block::Failure(_), Some(Block::Aside(_))) => true,
            _ => matches!(block, Block::Heading(_) | Block::Entry(_) | Block::Notes(_)),
        };
        if is_set_off {
            writeln!(self.out)?;
        }
        if matches!(block, Block::Heading(_) | Block::Entry(_) | Block::Notes(_) | Block::Aside(_))
        {
            self.indent = 0;
        }
        let labelled =
            |label: &str| if label.is_empty() { String::new() } else { format!("{label}: ") };
        match block {
            Block::Lead(text) | Block::Heading(text) => self.paragraph("", text, BOLD),
            Block::Aside(text) => self.paragraph("", text, DIM),
            Block::Warning(text) => self.paragraph("warning: ", text, WARNING),
            Block::Failure(text) => self.paragraph("failed: ", text, FAILURE),
            Block::Entry(text) => {
                let written = self.paragraph("", text, BOLD);
                self.indent = 3;
                written
            }
            Block::Text(label, text) => self.paragraph(&labelled(label), text, PLAIN),
            Block::Sql(label, text) => self.paragraph(&format!("  {}", labelled(label)), text, SQL),
            Block::Code(lines) => lines.iter().try_for_each(|line| self.paragraph("  ", line, SQL)),
            Block::Table(table) => self.table(table),
            Block::Notes(notes) => {
                for (index, name) in std::mem::take(&mut self.cut_names).iter().enumerate() {
                    self.paragraph(&format!("[{}] ", index + 1), name, PLAIN)?;
                }
                notes.iter().try_for_each(|note| self.paragraph("", note, DIM))
            }
        }
    }

    fn paragraph(&mut self, label: &str, text: &str, style: Style) -> io::Result<()> {
        let label = format!("{:indent$}{label}", "", indent = self.indent);
        let indent = " ".repeat(label.width());
        let options =
            textwrap::Options::new(self.width.max(label.width() + usize::from(NARROWEST_TEXT)))
                .initial_indent(&label)
                .subsequent_indent(&indent)
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = printable(text);
        let lines = textwrap::wrap(&text, options);
        lines.iter().try_for_each(|line| writeln!(self.out, "{style}{line}{style:#}"))
    }

    fn table(&mut self, table: &Table) -> io::Result<()> {
        let rows = table.rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect());
        let mut rows: Vec<Vec<String>> = rows.collect();
        let room = self.width.saturating_sub(self.indent);
        let wraps = table.header.is_empty() || table.layout == Layout::TextLast;
        if !wraps {
            let others = grid(table, &rows).column_max_content_widths().into_iter().skip(1);
            let others: usize = others.map(|width| usize::from(width.saturating_add(GAP))).sum();
            let width = room.saturating_sub(others).max(MARK_WIDTH);
            rows.iter_mut().for_each(|row| row[0] = fit(&row[0], width, &mut self.cut_names));
        }
        let mut grid = grid(table, &rows);
        if let Some(text) = grid.column_iter_mut().last().filter(|_| wraps) {
            text.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(NARROWEST_TEXT)));
            grid.set_content_arrangement(ContentArrangement::Dynamic).set_width(room as u16);
        }
        for (index, line) in grid.lines().enumerate() {
            let style = if index == 0 && !table.header.is_empty() { DIM } else { PLAIN };
            let (line, indent) = (line.trim_end(), self.indent);
            writeln!(self.out, "{:indent$}{style}{line}{style:#}", "")?;
        }
        Ok(())
    }
}

/// With no borders, and each column as wide as its cells.
fn grid(table: &Table, rows: &[Vec<String>]) -> comfy_table::Table {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING).add_rows(rows);
    if !table.header.is_empty() {
        grid.set_header(table.header.iter().map(|title| title.to_uppercase()));
    }
    for (index, column) in grid.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { GAP }, 0));
        column.set_constraint(ColumnConstraint::ContentWidth);
        if !table.is_text(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    grid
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
