//! A finding in words: its evidence, what its fix frees, and that fix in full.

use std::collections::BTreeSet;

use holdtime_core::bucket::Bucket;
use holdtime_core::dialect::{PinCause, Side};
use holdtime_core::findings::{Finding, Lift, Problem, Saving};
use holdtime_core::hold::{LockKind, Outcome};
use holdtime_core::profile::{Role, SLOW_STATEMENT, Spent, Sql};
use holdtime_core::sql::Access;
use holdtime_core::time::{MILLISECOND, Micros, SECOND, seconds};
use serde::Serialize;

use super::chains::ChainView;
use super::fix::AdminFix;
use crate::render::terms::{assumption, pin_words, remedy, statement_text, terms, verb};
use crate::render::text::{count, counted, decimal, each_time, length, listed, ratio};

/// The limit on idleness in a transaction that is offered as a safety net.
const IDLE_LIMIT: Micros = 30 * SECOND;
const TAGS_NAMED: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct FindingView {
    pub kind: &'static str,
    pub tag: String,
    /// All that it is about, its own first.
    pub tags: Vec<String>,
    /// Of a pin.
    pub cause: Option<&'static str>,
    pub title: String,
    pub evidence: String,
    /// The ones that the evidence speaks of, in its order.
    pub statements: Vec<String>,
    /// What the whole fix frees.
    pub seconds: f64,
    pub connections_freed: f64,
    /// The part that it is ranked by.
    pub own_seconds: f64,
    /// The causes of the pins that would take over, and what is freed if they stay.
    pub together_with: Vec<&'static str>,
    pub connections_freed_alone: f64,
    pub takeover: Option<String>,
    /// The assumed settings that the figures rest on.
    pub caveat: Option<String>,
    pub fix: String,
    pub admin_statements: Vec<String>,
    pub risk: Option<String>,
    pub chain: Option<ChainView>,
}

/// What is said of a problem, apart from the pins that go with it.
struct Words {
    kind: &'static str,
    title: String,
    evidence: String,
    statements: Vec<String>,
    fix: String,
    risks: Vec<String>,
}

impl FindingView {
    pub fn of(finding: &Finding, bucket: &Bucket) -> Self {
        let Finding { side, problem, saving, .. } = finding;
        let (duration, mut admin) = (bucket.covered.duration(), AdminFix::default());
        let chain = match problem {
            Problem::LockChain(chain) => Some(ChainView::of(chain, bucket)),
            _ => None,
        };
        let mut words = words(finding, chain.as_ref());
        if matches!(problem, Problem::Unfinished(.., spent) if spent.max > IDLE_LIMIT) {
            admin.set(*side, "max_transaction_idle_time", &(IDLE_LIMIT / MILLISECOND).to_string());
            words.fix += " As a safety net, have the proxy end idle ones.";
            words.risks.push(format!(
                "The proxy closes any session that idles in a transaction for {}, a batch job's \
                 too, and its work is rolled back.",
                length(IDLE_LIMIT)
            ));
        }
        let cause = if let Problem::Pin(cause, ..) = problem { Some(*cause) } else { None };
        let causes: BTreeSet<_> = saving.lifts.iter().map(|(lift, _)| lift.cause).collect();
        let others: Vec<_> = causes.iter().copied().filter(|it| Some(*it) != cause).collect();
        for lifted in cause.iter().chain(&others) {
            add_lifts(&mut words, saving, (*side, *lifted), Some(*lifted) == cause);
        }
        saving.lifts.iter().for_each(|(lift, _)| admin.lift(lift));
        if saving.lifts.iter().any(|(lift, _)| lift.is_in_proxy() && lift.cause.is_lasting()) {
            words.fix += " Sessions that are already pinned stay so until they reconnect.";
        }
        let assumed = causes.iter().filter_map(|cause| assumption(*side, *cause));
        let assumed: BTreeSet<_> = assumed.collect();
        let is_assumed = bucket.evidence.counts.under_assumed_settings > 0 && !assumed.is_empty();
        Self {
            kind: words.kind,
            tag: finding.tag.name().into(),
            tags: finding.tags().into_iter().map(|tag| tag.name().into()).collect(),
            cause: cause.map(PinCause::name),
            title: words.title,
            evidence: words.evidence,
            statements: words.statements,
            seconds: seconds(saving.total),
            connections_freed: ratio(saving.total, duration),
            own_seconds: seconds(saving.own),
            together_with: others.iter().map(|cause| cause.name()).collect(),
            connections_freed_alone: ratio(saving.alone, duration),
            takeover: takeover(saving, &others, duration),
            caveat: is_assumed.then(|| {
                format!("This assumes {}. --admin or --settings would tell.", listed(assumed))
            }),
            fix: words.fix,
            admin_statements: admin.into_lines(),
            risk: Some(words.risks.join(" ")).filter(|risk| !risk.is_empty()),
            chain,
        }
    }
}

/// Adds how the pins of one cause are lifted, with their statements and the risk.
fn add_lifts(words: &mut Words, saving: &Saving, (side, cause): (Side, PinCause), is_own: bool) {
    let lifts: Vec<_> = saving.lifts.iter().filter(|(lift, _)| lift.cause == cause).collect();
    let in_proxy = lifts.iter().filter(|(lift, _)| Lift::is_in_proxy(lift)).count();
    let remedy = remedy(side, cause);
    words.fix += &match (is_own, in_proxy) {
        (true, 0) => format!("{} No setting or rule of ProxySQL lifts this pin.", remedy.fix),
        (true, _) if in_proxy < lifts.len() => {
            format!("{} The statements below lift only some of these pins.", remedy.fix)
        }
        (true, _) => {
            format!("{} To lift the pin in the proxy, run the statements below.", remedy.fix)
        }
        _ if in_proxy < lifts.len() => {
            format!(" Also end the pin by {}: {}", remedy.words, remedy.fix)
        }
        _ if words.fix.contains("statements below") => String::new(),
        _ => " Also run the statements below.".into(),
    };
    words.risks.extend((in_proxy > 0).then(|| remedy.risk.into()));
    for text in lifts.iter().flat_map(|(_, by)| by).map(|sql| statement_text(sql, None)) {
        words.statements.extend((!words.statements.contains(&text)).then_some(text));
    }
}

fn takeover(saving: &Saving, others: &[PinCause], duration: Micros) -> Option<String> {
    let connections = |time| decimal(ratio(time, duration));
    let together = (!others.is_empty()).then(|| {
        let more = connections(saving.total - saving.own);
        format!(
            "The pin by {} would take over, so the fix ends that too.{}",
            listed(others.iter().map(|cause| pin_words(*cause))),
            if saving.own < saving.total {
                format!(" That frees {more} connections by itself.")
            } else {
                String::new()
            },
        )
    });
    let remains =
        saving.remains.filter(|(_, time)| time * 20 >= saving.own).map(|(cause, time)| {
            format!(
                "The pin by {} takes over {} connections, which are not counted as freed.",
                pin_words(cause),
                connections(time)
            )
        });
    together.into_iter().chain(remains).reduce(|first, second| format!("{first} {second}"))
}

fn words(finding: &Finding, chain: Option<&ChainView>) -> Words {
    let (side, transactions) = (finding.side, |spent: &Spent| counted(spent.count, "transaction"));
    let new = |(kind, title): (_, &str), evidence, statements: &[Sql], fix: &str| Words {
        kind,
        title: title.into(),
        evidence,
        statements: statements.iter().map(|sql| statement_text(sql, None)).collect(),
        fix: fix.into(),
        risks: Vec::new(),
    };
    match &finding.problem {
        Problem::LockChain(found) => Words {
            statements: chain
                .iter()
                .flat_map(|it| it.statements())
                .map(|it| it.2.clone())
                .collect(),
            ..new(
                ("lock_chain", "others queue behind its lock"),
                chain.map(|chain| chain.evidence.clone()).unwrap_or_default(),
                &[],
                &lock_fix(found.key.lock, side),
            )
        },
        Problem::OutsideWork(before, after, spent) => new(
            ("outside_work", "outside work inside a transaction"),
            gap_evidence(before, after.as_ref(), spent),
            &[before].into_iter().chain(after).cloned().collect::<Vec<_>>(),
            "Find what the code does between the two: a call to another service or database, a \
             queue, a lock or a long computation. Do it before BEGIN or after COMMIT, or split the \
             transaction around it and have the second half check that nothing has changed.",
        ),
        Problem::Pin(cause, by, time) => new(
            ("pin", &format!("pinned by {}", pin_words(*cause))),
            pin_evidence(finding, *cause, by, *time),
            by,
            "",
        ),
        Problem::Loop(sql, spent) => new(
            ("loop", "a statement repeated in a loop"),
            format!(
                "This {} runs {} times over in {}. The repeats and the round trips between them \
                 take {}.",
                verb(sql),
                (spent.statements as f64 / spent.count as f64 * 10.0).round() / 10.0,
                match spent.count {
                    1 => "one transaction".into(),
                    _ => format!("each of {}", transactions(spent)),
                },
                length(spent.time),
            ),
            std::slice::from_ref(sql),
            match sql.access {
                Access::Write => {
                    "Send the rows in one statement: a multi-row INSERT, or an UPDATE or DELETE \
                     with IN (…)."
                }
                _ => {
                    "Fetch all the rows in one statement, with IN (…) or a join; in an ORM, load \
                     them eagerly."
                }
            },
        ),
        Problem::RoundTrips(gaps, transactions) => new(
            ("round_trips", "many round trips in a transaction"),
            format!(
                "{} idle between statements, and no one gap has much of it: about {} in a \
                 transaction, of {} each.",
                length(gaps.time),
                counted(gaps.count / transactions, "gap"),
                length(gaps.mean()),
            ),
            &[],
            "Send fewer statements inside the transaction: read before BEGIN what needs no lock, \
             and batch the writes. If every gap is as long as a round trip, move the application \
             nearer the proxy.",
        ),
        Problem::ReadOnly(firsts, spent) => Words {
            risks: vec![
                "The reads no longer share one snapshot. Keep it if they must agree.".into(),
            ],
            ..new(
                ("read_only_transaction", "read-only transactions"),
                format!(
                    "{} only read, and took no locks: {} in all. {} went to BEGIN, COMMIT and the \
                     time between the reads. {}",
                    transactions(spent),
                    counted(spent.statements, "read"),
                    length(spent.time),
                    match firsts.len() {
                        1 => "Each begins with this.",
                        _ => "The costliest begin with these.",
                    },
                ),
                firsts,
                "Run the reads with no transaction. Each then holds a connection only while it \
                 runs, and can go to a replica.",
            )
        },
        Problem::SingleStatement(statements, spent) => new(
            ("single_statement_transaction", "a needless transaction around one statement"),
            format!(
                "{} had one statement and no more. Apart from that statement they held for {}: \
                 BEGIN, COMMIT and the time between.",
                transactions(spent),
                length(spent.time),
            ),
            statements,
            "Send the statement alone, with autocommit: one statement is atomic by itself. A write \
             will still take the time of its commit.",
        ),
        Problem::Empty(spent) => new(
            ("single_statement_transaction", "empty transactions"),
            format!(
                "{} neither read nor wrote, and held for {}.",
                transactions(spent),
                length(spent.time)
            ),
            &[],
            "Begin the transaction at the first statement that needs it. BEGIN takes a connection \
             at once.",
        ),
        Problem::Unfinished(outcome, lasts, spent) => {
            let (title, how) = match outcome {
                Outcome::Abandoned => (
                    "abandoned transactions",
                    format!("the client disconnected, and {} rolled back", side.dialect().name),
                ),
                _ => ("transactions left open", "no COMMIT or ROLLBACK followed in the log".into()),
            };
            new(
                ("abandoned_transaction", title),
                format!(
                    "In {} {how}. {} idle after the last statement, {} at the longest.",
                    transactions(spent),
                    length(spent.time),
                    length(spent.max),
                ),
                lasts,
                "End the transaction on every path out of the code: errors, early returns, \
                 timeouts and cancellation.",
            )
        }
        Problem::Slow(sql, spent, is_estimate) => new(
            ("slow_statement", "a slow statement"),
            format!(
                "This {} took {} or more in {} of {}: {} in all, {} at the longest.{}",
                verb(sql),
                length(SLOW_STATEMENT),
                count(spent.long_count),
                counted(spent.count.max(spent.long_count), "run"),
                length(spent.long_time),
                length(spent.max),
                if *is_estimate { " The pool ran full, so these times are estimates." } else { "" },
            ),
            std::slice::from_ref(sql),
            &slow_fix(sql),
        ),
    }
}

fn gap_evidence(before: &Sql, after: Option<&Sql>, spent: &Spent) -> String {
    let elsewhere = (spent.elsewhere * 2 >= spent.time).then(|| {
        let time = length(spent.elsewhere);
        format!(" For {time} of it the same session ran statements on another hostgroup.")
    });
    let has_locks = before.access >= Access::LockingRead;
    format!(
        "{} idle between this {} and {}, {}.{}{}",
        length(spent.long_time),
        verb(before),
        after.map_or("the next BEGIN".into(), |after| format!("that {}", verb(after))),
        each_time(spent.long_time, spent.long_count),
        elsewhere.unwrap_or_default(),
        if has_locks { " Its row locks are held all that time too." } else { "" },
    )
}

fn pin_evidence(finding: &Finding, cause: PinCause, by: &[Sql], time: Micros) -> String {
    let culprit = match by {
        [] => String::new(),
        [sql] => format!(", after this {}", verb(sql)),
        _ => format!(", after these {} statements, which must all be dealt with", by.len()),
    };
    let others = finding.saving.unpinned.iter().filter(|(tag, _)| *tag != finding.tag);
    let others = listed(others.take(TAGS_NAMED).map(|(tag, _)| tag.name()));
    format!(
        "{} pinned outside any transaction{culprit}. The proxy keeps the connection {}.{}",
        length(time),
        remedy(finding.side, cause).lasts,
        if others.is_empty() { others } else { format!(" The same fix frees those of {others}.") },
    )
}

fn lock_fix(lock: LockKind, side: Side) -> String {
    let ddl = match lock {
        LockKind::Row => String::new(),
        LockKind::Metadata => format!(
            " Run DDL after {} and retry it, so that it gives up before readers pile up.",
            terms(side).impatient_ddl
        ),
    };
    format!(
        "Shorten the transaction that has the lock: take the lock last, do no other work before \
         COMMIT, and commit a batch in small parts.{ddl} The statements that waited are not slow, \
         and an index or a larger pool will not help them."
    )
}

fn slow_fix(sql: &Sql) -> String {
    let terms = terms(sql.side);
    match sql.access {
        _ if sql.role == Role::End => {
            format!("Look at what the end of a transaction waits for: {}.", terms.commit_waits)
        }
        Access::LockingRead | Access::Write => format!(
            "Look for the transactions whose row locks it waits for ({}). If there are none, read \
             its plan with EXPLAIN.",
            terms.lock_waits
        ),
        _ => "Read its plan with EXPLAIN ANALYZE, and add an index, ask for less, or cache it."
            .into(),
    }
}
