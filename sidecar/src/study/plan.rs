//! What a study is for, and so how much it keeps.

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub purpose: Purpose,
    /// Timelines and open holds have each statement as it was sent.
    pub keeps_literals: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Purpose {
    /// Findings, and no single hold.
    Report,
    /// Every tag, with its transactions and its worst holds.
    Page,
    /// One tag, with so many of its worst holds.
    Explain { tag: String, holds: usize },
    /// Every hold, and nothing else.
    Export,
    /// The last minutes.
    Live(Watched),
}

/// The tags that a sidecar has budgets for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Watched {
    /// These keep their names, whatever the cap.
    pub named: Vec<String>,
    /// Those that match these patterns are sure to have percentiles.
    pub timed: Vec<String>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub facts: usize,
    pub outlines: usize,
    /// So many tags have their worst holds kept, and so many each.
    pub tags: usize,
    pub holds: usize,
    /// Stories on their way through the ledger.
    pub in_flight: usize,
    /// Kept apart at any one time in the usage.
    pub accounts: usize,
}

impl Plan {
    /// Whether stories need their clients and their timelines.
    pub fn tells_of_holds(&self) -> bool {
        !matches!(self.purpose, Purpose::Report)
    }
}

impl Limits {
    const ONE_PASS: Self = Self {
        facts: 20_000,
        outlines: 4_000,
        tags: 200,
        holds: 5,
        in_flight: 20_000,
        accounts: 200,
    };
    const LIVE: Self =
        Self { facts: 1_000, outlines: 200, tags: 30, holds: 3, in_flight: 500, accounts: 28 };

    pub fn of(purpose: &Purpose) -> Self {
        match purpose {
            Purpose::Report => Self { outlines: 0, holds: 0, ..Self::ONE_PASS },
            Purpose::Page | Purpose::Export => Self::ONE_PASS,
            Purpose::Explain { holds, .. } => Self { holds: *holds, ..Self::ONE_PASS },
            Purpose::Live(_) => Self::LIVE,
        }
    }

    pub fn times(self, chapters: usize) -> Self {
        let [facts, outlines, tags] =
            [self.facts, self.outlines, self.tags].map(|it| it * chapters);
        Self { facts, outlines, tags, ..self }
    }
}

/// Whether `name` is `pattern`, or begins with it if that ends in `*`.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}
