//! Draws one frame. The parts get their room in order of urgency, and a KILL is never cut off from
//! the lines that say whose it is.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Row, Table, Widget};

use crate::render::text::printable;
use crate::render::top::Top;
use crate::render::top::layout::{self, GRANT_HEADING, KILL_WARNING, TAG_HEADER};

const KEYS: &str = "space: pause   up, down: scroll   q: quit";
const NUMBER_WIDTH: u16 = 7;
/// A blank line, a heading and a header row.
const TABLE_HEAD: usize = 3;
const LINES_PER_HOLD: usize = 3;
const MOST_WAITER_ROWS: usize = 2;

pub(super) struct View {
    pub top: Top,
    pub source: String,
    pub is_paused: bool,
    /// So many of the oldest holds are scrolled out.
    pub skipped: usize,
}

/// What is left of the screen, from the top down.
struct Page<'a, 'b> {
    frame: &'a mut Frame<'b>,
    free: Rect,
}

impl View {
    pub fn draw(&self, frame: &mut Frame<'_>) {
        let [free, keys] =
            frame.area().layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]));
        let paused = if self.is_paused { "PAUSED" } else { "" };
        let gap = if self.is_paused { "   " } else { "" };
        frame.render_widget(Line::from_iter([paused.reversed(), gap.into(), KEYS.dim()]), keys);

        let (top, mut page) = (&self.top, Page { frame, free });
        page.paragraph(&layout::headline(top), Style::new().bold());
        page.paragraph(&layout::scope(top, &self.source), Style::new().dim());
        for warning in &top.warnings {
            page.paragraph(&format!("warning: {warning}"), Style::new().yellow());
        }
        if !top.grants.is_empty() {
            page.paragraph(
                &format!("{GRANT_HEADING}: {}", top.grants.join(" ")),
                Style::new().cyan(),
            );
        }
        self.chains(&mut page);
        let rows = (page.height() / 4).max(1);
        let tags = top.tags.iter().take(rows).map(|it| layout::tag_cells(it, page.width()));
        page.table("Connections held", &TAG_HEADER, 0, tags.collect());
        let waiters = layout::waiter_cells(top).into_iter().take(MOST_WAITER_ROWS);
        page.table(
            "Waiting for a connection",
            &["count", "longest", "requests"],
            2,
            waiters.collect(),
        );
        self.holds(&mut page);
    }

    /// The first always, and more in up to half of the room.
    fn chains(&self, page: &mut Page<'_, '_>) {
        let (width, kept) = (page.width(), page.height() / 2);
        for (index, root) in self.top.blockers.iter().enumerate() {
            let [what, last, kill] = layout::hold_lines(&root.hold, width.saturating_sub(2));
            let mut lines = vec![Line::default()];
            lines.extend(wrapped(&layout::chain_sentence(root), width, Style::new().red().bold()));
            lines.extend(wrapped(&kill, width, Style::new().cyan().bold()));
            lines.extend([what, last].map(|text| Line::from(printable(&text))));
            let whole = lines.len();
            lines.extend(layout::branches(root, width).iter().map(|it| Line::from(printable(it))));
            if page.height() < if index == 0 { whole } else { kept + lines.len() } {
                return;
            }
            page.put(lines.len(), Text::from(lines));
        }
    }

    fn holds(&self, page: &mut Page<'_, '_>) {
        let (top, width) = (&self.top, page.width());
        let room = page.height().saturating_sub(TABLE_HEAD + 1) / LINES_PER_HOLD;
        let shown: Vec<_> = top.holds.iter().skip(self.skipped).take(room).collect();
        if shown.is_empty() {
            let note = if top.holds.is_empty() { "" } else { "(no room for the holds)" };
            return page.paragraph(note, Style::new().dim());
        }
        let text_width = width.saturating_sub(2 * usize::from(NUMBER_WIDTH + 1));
        let rows = shown.iter().flat_map(|hold| layout::hold_cells(hold, text_width));
        let heading = layout::holds_heading(top, self.skipped, shown.len());
        page.table(&heading, &["age", "idle", "hold"], 2, rows.collect());
        page.paragraph(KILL_WARNING, Style::new().yellow());
    }
}

impl Page<'_, '_> {
    fn width(&self) -> usize {
        self.free.width.into()
    }

    fn height(&self) -> usize {
        self.free.height.into()
    }

    fn put(&mut self, lines: usize, widget: impl Widget) {
        let lines = Constraint::Length(lines.try_into().unwrap_or(u16::MAX));
        let [area, rest] = self.free.layout(&Layout::vertical([lines, Constraint::Fill(1)]));
        self.frame.render_widget(widget, area);
        self.free = rest;
    }

    fn paragraph(&mut self, text: &str, style: Style) {
        let lines = wrapped(text, self.width(), style);
        self.put(lines.len(), Text::from(lines));
    }

    /// All columns but one are numbers. Nothing is drawn unless all the rows fit.
    fn table(
        &mut self,
        heading: &str,
        header: &[&str],
        text_column: usize,
        rows: Vec<Vec<String>>,
    ) {
        if rows.is_empty() || self.height() < TABLE_HEAD + rows.len() {
            return;
        }
        let row = |cells: &[String]| {
            Row::new(cells.iter().enumerate().map(|(column, cell)| {
                let line = Line::from(printable(cell));
                if column == text_column { line } else { line.right_aligned() }
            }))
        };
        let widths = header.iter().enumerate().map(|(column, title)| match column == text_column {
            true => Constraint::Fill(1),
            false => Constraint::Length(NUMBER_WIDTH.max(title.len() as u16)),
        });
        let titles: Vec<_> = header.iter().map(|title| title.to_uppercase()).collect();
        let table =
            Table::new(rows.iter().map(|cells| row(cells)), widths).header(row(&titles).dim());
        self.put(2, Text::from_iter([Line::default(), Line::from(heading).bold()]));
        self.put(1 + rows.len(), table);
    }
}

fn wrapped(text: &str, width: usize, style: Style) -> Vec<Line<'static>> {
    let options =
        textwrap::Options::new(width.max(1)).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = printable(text);
    textwrap::wrap(&text, options)
        .into_iter()
        .map(|line| Line::styled(line.into_owned(), style))
        .collect()
}
