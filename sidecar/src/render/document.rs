//! What people read, laid out once for the terminal and for Markdown alike.

use super::text::count;

/// Any text in a block but [`Block::Code`] may be from the log. The writers escape it.
pub(crate) enum Block {
    /// What a document opens with.
    Lead(String),
    /// Small print.
    Aside(String),
    Warning(String),
    /// A warning that is a verdict.
    Failure(String),
    Heading(String),
    /// The first line of one entry under a heading. What follows is indented under it.
    Entry(String),
    /// With a label, which may be empty.
    Text(&'static str, String),
    /// A statement from the log, with a label.
    Sql(&'static str, String),
    /// Lines to copy, made by us.
    Code(Vec<String>),
    Table(Table),
    /// The small print that a document ends with.
    Notes(Vec<String>),
}

pub(crate) struct Table {
    /// Empty for a list of names and values.
    pub header: Vec<&'static str>,
    pub layout: Layout,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// So many columns of text, and then numbers. The first is cut if it is too wide.
    NamesFirst(usize),
    /// Numbers, and then one column of text that wraps.
    TextLast,
    /// A name, numbers, and a few words.
    NameAndVerdict,
}

impl Table {
    pub fn is_text(&self, column: usize) -> bool {
        let is_last = column + 1 == self.header.len();
        match self.layout {
            Layout::NamesFirst(columns) => column < columns,
            Layout::TextLast => is_last,
            Layout::NameAndVerdict => column == 0 || is_last,
        }
    }
}

#[derive(Default)]
pub(crate) struct Document {
    pub blocks: Vec<Block>,
}

impl Document {
    pub fn new(lead: &str, scope: String, warnings: &[String]) -> Self {
        let warnings = warnings.iter().cloned().map(Block::Warning);
        let blocks = [Block::Lead(lead.into()), Block::Aside(scope)].into_iter().chain(warnings);
        Self { blocks: blocks.collect() }
    }

    pub fn push(&mut self, block: Block) {
        self.blocks.push(block);
    }

    /// Nothing, if there are no blocks.
    pub fn section(&mut self, heading: &str, blocks: impl IntoIterator<Item = Block>) {
        let mut blocks = blocks.into_iter().peekable();
        if blocks.peek().is_some() {
            self.push(Block::Heading(heading.into()));
            self.blocks.extend(blocks);
        }
    }

    /// Nothing, if there are no rows.
    pub fn table(
        &mut self,
        heading: &str,
        (header, layout): (&[&'static str], Layout),
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let table = Table { header: header.into(), layout, rows: rows.into_iter().collect() };
        self.section(heading, (!table.rows.is_empty()).then_some(Block::Table(table)));
    }

    /// Says so if `all` is more than the `shown` ones.
    pub fn more(&mut self, all: usize, shown: usize, how: &str) {
        if all > shown {
            self.push(Block::Aside(format!("{} more; {how}.", count((all - shown) as u64))));
        }
    }
}
