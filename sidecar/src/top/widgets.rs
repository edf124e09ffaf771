//! Draws one frame. The parts get their room in order of urgency, and a KILL is never cut off from
//! the lines that say whose it is.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Row, Table, Widget};

use crate::render::text::{duration, printable};
use crate::render::top::Top;
use crate::render::top::layout::{self, GRANT_HEADING, KILL_WARNING, TAG_HEADER};

const KEYS: &str = "space: pause   up, down: scroll   q: quit";
const NUMBER_WIDTH: u16 = 7;
/// A blank line, a heading and a header row.
const TABLE_HEAD: usize = 3;
/// With its table's head, and the warning below it.
const ROOM_FOR_A_HOLD: usize = TABLE_HEAD + 4;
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
        let spare =
            |page: &Page<'_, '_>| page.height().saturating_sub(TABLE_HEAD + ROOM_FOR_A_HOLD);
        let rows = (page.height() / 4).min(spare(&page)).max(1);
        let tags = top.tags.iter().take(rows).map(|it| layout::tag_cells(it, page.width()));
        page.table("Connections held", &TAG_HEADER, 0, tags.collect());
        let waiters =
            layout::waiter_cells(top).into_iter().take(MOST_WAITER_ROWS.min(spare(&page)));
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

    /// A KILL is wrapped and never cut, since its end says where to run it.
    fn holds(&self, page: &mut Page<'_, '_>) {
        let (top, width) = (&self.top, page.width());
        let numbers = |age: &str, idle: &str| format!("{age:>7} {idle:>7} ");
        let margin = numbers("", "");
        let (mut lines, mut shown) = (Vec::new(), 0);
        for hold in top.holds.iter().skip(self.skipped) {
            let [what, last, kill] = layout::hold_lines(hold, width.saturating_sub(margin.len()));
            let what = numbers(&duration(hold.age_seconds), &duration(hold.idle_seconds)) + &what;
            let kill = match margin.len() + kill.len() <= width {
                true => format!("{margin}{kill}"),
                false => kill,
            };
            let mut more: Vec<_> =
                [what, format!("{margin}{last}")].map(|it| Line::from(printable(&it))).into();
            more.extend(wrapped(&kill, width, Style::new().cyan()));
            if TABLE_HEAD + lines.len() + more.len() + 1 > page.height() {
                break;
            }
            lines.extend(more);
            shown += 1;
        }
        if shown == 0 {
            let note = if top.holds.is_empty() { "" } else { "(no room for the holds)" };
            return page.paragraph(note, Style::new().dim());
        }
        let heading = Line::from(layout::holds_heading(top, self.skipped, shown)).bold();
        let head = [Line::default(), heading, Line::from(numbers("AGE", "IDLE") + "HOLD").dim()];
        page.put(TABLE_HEAD + lines.len(), Text::from_iter(head.into_iter().chain(lines)));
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
