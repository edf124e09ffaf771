//! The sentences and cells of `top`, which its screen and its printed form share.

use std::collections::BTreeMap;

use super::{Blocker, Hold, Holder, State, Top};
use crate::render::Layout::{NamesFirst, TextLast};
use crate::render::text::{brief, count, counted, decimal, duration};
use crate::render::{Block, Document};
use holdtime_core::dialect::Side;

pub(crate) const KILL_WARNING: &str =
    "KILL on ProxySQL's admin port only: in MySQL that id is someone else.";
pub(crate) const TAG_HEADER: [&str; 8] =
    ["tag", "now", "in tx", "pinned", "running", "blocked", "oldest", "mean 10s"];
pub(crate) const GRANT_HEADING: &str = "To see more, run this on the backend";
/// What the columns before a hold's text take.
const MARGIN: usize = 24;
/// In the headline. A fleet has many more, so the fullest are named.
const HOSTGROUPS_NAMED: usize = 4;
/// Under one connection of a lock chain.
const BRANCHES_SHOWN: usize = 4;

/// Each list has at most so many `rows`.
pub(crate) fn document(
    top: &Top,
    (source, legend): (&str, &str),
    rows: usize,
    width: usize,
) -> Document {
    let mut document = Document::new(&headline(top), scope(top, source), &top.warnings);
    if !top.grants.is_empty() {
        document.section(GRANT_HEADING, [Block::Code(top.grants.clone())]);
    }
    let warning = || Block::Warning(KILL_WARNING.into());
    for (index, root) in top.blockers.iter().take(rows).enumerate() {
        if index == 0 {
            document.push(Block::Heading("Lock chains".into()));
        }
        let [what, last, kill] = hold_lines(&root.hold, width - 4);
        document.push(Block::Entry(chain_sentence(root)));
        document.blocks.extend([
            Block::Code(vec![kill]),
            Block::Sql("", what),
            Block::Sql("", last),
        ]);
        document.push(Block::Code(branches(root, width - 8)));
    }
    document.more(top.blockers.len(), rows, "--top shows more chains");

    let tags = top.tags.iter().take(rows).map(|holder| tag_cells(holder, width));
    document.table("Connections held", (&TAG_HEADER, NamesFirst(1)), tags);
    let header = ["requests", "longest", "waiting"];
    document.table(
        "Waiting for a connection",
        (&header, TextLast),
        waiter_cells(top).into_iter().take(rows),
    );

    let shown = &top.holds[..rows.min(top.holds.len())];
    let cells = shown.iter().flat_map(|hold| hold_cells(hold, width.saturating_sub(MARGIN)));
    document.table(
        &holds_heading(top, 0, shown.len()),
        (&["age", "idle", "hold"], TextLast),
        cells,
    );
    if !shown.is_empty() {
        document.blocks.insert(document.blocks.len() - 1, warning());
    }
    document.push(Block::Notes(vec![legend.into()]));
    document
}

pub(crate) fn headline(top: &Top) -> String {
    if let Some(cause) = &top.gone {
        return cause.clone();
    }
    let is_fleet = top.hostgroups.iter().any(|it| it.proxy != top.hostgroups[0].proxy);
    let mut pools: Vec<_> = top.hostgroups.iter().filter(|it| it.connections > 0).collect();
    if pools.len() > HOSTGROUPS_NAMED {
        pools.sort_by_key(|it| {
            std::cmp::Reverse(it.connections * 1000 / u64::from(it.size.unwrap_or(1000).max(1)))
        });
    }
    let mut named: Vec<_> = (pools.iter().take(HOSTGROUPS_NAMED))
        .map(|pool| {
            let size = pool.size.map(|size| format!(" of {size}")).unwrap_or_default();
            let proxy = pool.proxy.as_ref().filter(|_| is_fleet);
            let hostgroup = hostgroup(pool.side, Some(pool.hostgroup), proxy);
            format!("{}{size} in {hostgroup}", count(pool.connections))
        })
        .collect();
    named.extend(
        (pools.len() > named.len()).then(|| format!("and {} more", pools.len() - HOSTGROUPS_NAMED)),
    );
    let waiting = top.waiting_requests.filter(|&requests| requests > 0).map(|requests| {
        format!(
            "; {} waiting{}",
            counted(requests, "request"),
            if top.waiters.is_empty() { "~" } else { "" }
        )
    });
    match (top.connections, waiting) {
        (0, None) => "No connection is held.".into(),
        (0, Some(waiting)) => format!("No connection is held{waiting}"),
        (held, waiting) => {
            format!(
                "{} held: {}{}",
                counted(held, "connection"),
                named.join(", "),
                waiting.unwrap_or_default()
            )
        }
    }
}

pub(crate) fn scope(top: &Top, source: &str) -> String {
    let at = top.at.as_ref().map_or("no statement yet".into(), |at| {
        format!("{} UTC", at.get(..19).unwrap_or(at).replace('T', " "))
    });
    format!("{at}, {source}")
}

fn hostgroup(side: Side, id: Option<u32>, proxy: Option<&String>) -> String {
    let side = if side == Side::Postgres { "PostgreSQL " } else { "" };
    let id = id.map_or("?".into(), |id| id.to_string());
    format!("{side}hostgroup {id}{}", proxy.map(|proxy| format!(" of {proxy}")).unwrap_or_default())
}

pub(crate) fn chain_sentence(root: &Blocker) -> String {
    let (victims, mut tags) = (root.victims(), BTreeMap::<&str, u64>::new());
    victims.iter().for_each(|hold| *tags.entry(&hold.tag).or_default() += 1);
    let most = tags.iter().max_by_key(|(_, count)| **count).map_or("", |(tag, _)| tag);
    format!(
        "{} blocks {}, {}{}, for {} so far",
        brief(&root.hold.tag, 60),
        counted(root.blocked_connections, "connection"),
        if tags.len() > 1 { "most of them " } else { "of " },
        brief(most, 60),
        duration(longest_run(victims)),
    )
}

fn longest_run<'a>(holds: impl IntoIterator<Item = &'a Hold>) -> f64 {
    holds.into_iter().filter_map(|hold| hold.running_seconds).fold(0.0, f64::max)
}

/// The tree under a root, with the connections that have one tag and one parent on one line.
pub(crate) fn branches(root: &Blocker, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    add_branches(&[root], "", width, &mut lines);
    lines
}

fn add_branches(parents: &[&Blocker], indent: &str, width: usize, lines: &mut Vec<String>) {
    let mut groups = BTreeMap::<_, Vec<&Blocker>>::new();
    for child in parents.iter().flat_map(|parent| &parent.blocks) {
        groups.entry((&child.hold.tag, &child.hold.lock)).or_default().push(child);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    let weight =
        |group: &Vec<&Blocker>| group.iter().map(|it| 1 + it.blocked_connections).sum::<u64>();
    groups.sort_by_key(|group| std::cmp::Reverse(weight(group)));
    for (index, group) in groups.iter().take(BRANCHES_SHOWN).enumerate() {
        let (first, is_last) = (&group[0].hold, index + 1 == groups.len());
        let start = format!(
            "{indent}{} {} {} on a {} lock, {}: ",
            if is_last { "└─" } else { "├─" },
            count(group.len() as u64),
            brief(&first.tag, 30),
            first.lock.as_deref().unwrap_or("row"),
            duration(longest_run(group.iter().map(|it| &it.hold))),
        )
        .replace(" a advisory", " an advisory");
        let room = width.saturating_sub(start.chars().count()).max(12);
        lines.push(start + &brief(first.last_statement.as_deref().unwrap_or("?"), room));
        add_branches(
            group,
            &format!("{indent}{}", if is_last { "   " } else { "│  " }),
            width,
            lines,
        );
    }
    if groups.len() > BRANCHES_SHOWN {
        lines.push(format!(
            "{indent}└─ {} more",
            count(groups[BRANCHES_SHOWN..].iter().map(weight).sum())
        ));
    }
}

pub(crate) fn tag_cells(holder: &Holder, width: usize) -> Vec<String> {
    let counts =
        [holder.connections, holder.in_transaction, holder.pinned, holder.running, holder.blocked];
    let times = [duration(holder.oldest_seconds), decimal(holder.recent_mean_connections)];
    let tag = brief(&holder.tag, width.saturating_sub(60).max(12));
    [tag].into_iter().chain(counts.map(count)).chain(times).collect()
}

/// One row for each hostgroup and user, the one with the most first.
pub(crate) fn waiter_cells(top: &Top) -> Vec<Vec<String>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for it in &top.waiters {
        groups.entry((&it.proxy, it.side, it.hostgroup, &it.user)).or_default().push(it);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let cells = |group: Vec<&super::Waiter>| {
        let longest = group[0];
        let who = format!(
            "user {}, for {}; the longest is client {}",
            longest.user.as_deref().unwrap_or("?"),
            hostgroup(longest.side, longest.hostgroup, longest.proxy.as_ref()),
            longest.client.as_deref().unwrap_or("?"),
        );
        vec![count(group.len() as u64), duration(longest.waiting_seconds), who]
    };
    groups.into_iter().map(cells).collect()
}

pub(crate) fn holds_heading(top: &Top, skipped: usize, shown: usize) -> String {
    match (shown as u64) < top.open_holds {
        true => format!(
            "Oldest open holds ({} to {} of {})",
            skipped + 1,
            skipped + shown,
            count(top.open_holds)
        ),
        false => "Oldest open holds".into(),
    }
}

/// Three rows of age, idle time and text.
fn hold_cells(hold: &Hold, width: usize) -> [Vec<String>; 3] {
    let [what, last, kill] = hold_lines(hold, width);
    let below = |text| vec![String::new(), String::new(), text];
    [vec![duration(hold.age_seconds), duration(hold.idle_seconds), what], below(last), below(kill)]
}

/// What it is, its last statement, and its KILL.
pub(crate) fn hold_lines(hold: &Hold, width: usize) -> [String; 3] {
    let (width, cause) = (width.max(20), hold.pin_cause.as_deref());
    let state = match (hold.running_seconds.map(duration), &hold.lock, hold.state, cause) {
        (Some(time), Some(lock), ..) => format!("blocked for {time} ({lock} lock)"),
        (Some(time), ..) => format!("running a statement for {time}"),
        (.., State::IdleInTransaction, Some(cause)) => {
            format!("in a transaction, and pinned ({cause})")
        }
        (.., Some(cause)) => format!("pinned ({cause})"),
        (.., State::Idle, None) => "idle, most likely in a transaction".into(),
        _ => "in a transaction".into(),
    };
    let facts = [
        Some(format!("{}: {state}", brief(&hold.tag, width / 2))),
        hold.client.as_ref().map(|client| format!("client {client}")),
        hold.trace_id.as_ref().map(|id| format!("trace {id}")),
    ];
    let last = hold.last_statement.as_deref().unwrap_or("(not known)");
    let place = match &hold.proxy {
        _ if hold.is_direct => format!("the database {} itself, and not on ProxySQL", hold.server),
        Some(proxy) => format!("the admin port of ProxySQL {proxy}"),
        None => "the admin port of ProxySQL".into(),
    };
    [
        facts.into_iter().flatten().collect::<Vec<_>>().join(", "),
        format!("last: {}", brief(last, width - 6)),
        format!("{} -- on {place}", hold.kill),
    ]
}
