//! A hint in words.

use holdtime_core::findings::Hint;
use serde::Serialize;

use crate::render::terms::terms;
use crate::render::text::{clock_time, count, counted, decimal, length, percent};

const TAGS_NAMED: usize = 4;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct HintView {
    pub kind: &'static str,
    pub title: &'static str,
    pub tags: Vec<String>,
    pub evidence: String,
    pub advice: String,
}

impl HintView {
    pub fn of(hint: &Hint) -> Self {
        match hint {
            Hint::ReadsOnWriter { tags, in_transactions, executing, share } => {
                let reads: u64 = tags.iter().map(|(_, reads)| reads).sum();
                let most = || tags.iter().take(TAGS_NAMED);
                let named =
                    most().map(|(tag, reads)| format!("{} ({})", tag.name(), count(*reads)));
                Self {
                    kind: "reads_on_writer",
                    title: "reads that could leave the writer",
                    tags: most().map(|(tag, _)| tag.name().into()).collect(),
                    evidence: format!(
                        "{} ran on a hostgroup that also writes, {} of its reads and writes: {} \
                         outside any transaction, taking {}, and {} in read-only transactions. \
                         Most are from {}.",
                        counted(reads, "plain read"),
                        percent(*share),
                        count(reads - in_transactions),
                        length(*executing),
                        count(*in_transactions),
                        named.collect::<Vec<_>>().join(", "),
                    ),
                    advice: "Send those that can bear stale rows to a replica, with a query rule \
                             for their digests, or cache them. A read that must see its own \
                             session's last write has to stay."
                        .into(),
                }
            }
            Hint::ExecutingTimeRises { period, tags, busy_tags, factor, side } => Self {
                kind: "executing_time_rises",
                title: "executing time rose across tags at once",
                tags: tags.iter().map(|tag| tag.name().into()).collect(),
                evidence: format!(
                    "From {} to {} UTC the statements of {} of the {busy_tags} busy tags took \
                     about {} times their usual time, waiting for the pool aside.",
                    clock_time(period.since),
                    clock_time(period.until),
                    tags.len(),
                    decimal(*factor),
                ),
                advice: format!(
                    "No one tag explains that, so look at the database: {}.",
                    terms(*side).bottlenecks
                ),
            },
        }
    }
}
