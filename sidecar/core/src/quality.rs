//! One verdict on the evidence, with its reasons. Every command and the page show this one.

use crate::bucket::Bucket;
use crate::evidence::{Counts, Fault, Occurrences};
use crate::pool::Hostgroup;
use crate::tag::{OVER_CAP, UNSEEN, UNTAGGED};
use crate::time::Micros;

/// How far the figures can be trusted.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// They follow from the sources and the proxy's rules.
    #[default]
    Sound,
    /// Some are estimates, or leave something out.
    Estimated,
    /// So much is missing that they may be far too high or too low.
    Unusable,
}

/// The verdict on one bucket.
#[derive(Clone, Debug, Default)]
pub struct Quality {
    /// The worst that any reason calls for.
    pub verdict: Verdict,
    /// The gravest come first.
    pub reasons: Vec<Reason>,
}

/// Something that the reader must know before trusting the figures.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// None of these events is inside the window and the filters.
    NothingSelected(u64),
    /// The log seems to lack statements, as a sampled or filtered one does.
    Incomplete(Sampling),
    /// Damage of one kind. The flag says that it may have cost a tenth of the log or more.
    Damaged(Fault, Occurrences, bool),
    /// The proxy's memory buffer dropped so many statements, of so many in all.
    LostStatements(u64, u64),
    /// So many sidecars did not answer, or files of a history could not be read.
    UnreadSources(u64),
    /// Hold time is sampled from so many snapshots.
    SampledFromSnapshots(u64),
    /// This share of hold time has no tag.
    MostlyUntagged(f64),
    /// So much time was held by something that no source shows.
    Unseen(Micros),
    /// Neither an audit log nor snapshots showed the disconnects of these proxies.
    NoAuditLog(Vec<String>),
    /// So many holds were cut off at the bound on silence, and may have been far longer.
    HoldsCutOff(u64),
    /// So many sessions, of so many, may have begun before the log does.
    JoinedLate(u64, u64),
    /// The events log stops in full flow while the audit log goes on.
    StoppedEarly,
    /// One folder or stream has the sessions of several proxies.
    MixedProxies,
    /// The process list is not that of the proxy whose log is read.
    OtherProxysSnapshots,
    /// The proxy restarted so many times.
    Restarts(u64),
    /// Some holds have no end in the sources.
    UnknownEnds {
        /// Those that were open when the sources ended.
        open_at_end: u64,
        /// Those that ended at an unknown time.
        vanished: u64,
        /// The hold time after their last statements.
        unconfirmed: Micros,
    },
    /// More holds overlapped than a pool of the given size has.
    OverPoolSize,
    /// So many requests timed out on a hostgroup that served nothing at all.
    NoServer(Hostgroup, u64),
    /// The log is too old to have insert ids, so their pins are missing.
    NoInsertIds,
    /// The log has no digests, which turns most pins off, and the settings do not say so.
    NoDigests,
    /// Some query rules have conditions that no log shows.
    UnfollowedRules,
    /// So much hold time is of tags beyond the cap.
    OverCap(Micros),
    /// So many sessions were forgotten while they held a connection.
    EvictedSessions(u64),

    /// A pool ran full, so the split of first statements into waiting and running is an estimate.
    WaitingEstimated,
    /// A pool's size is inferred from the log.
    PoolSizeInferred,
    /// A pool's size is not known, so waiting is found only where the log proves it.
    PoolSizeUnknown,
    /// Lock chains are inferred from when statements ended.
    LocksInferred,
    /// So many transactions are known only from their end.
    InferredTransactions(u64),
    /// Tags are from these framework keys, since no statement has `conn_tag`.
    NaturalKeys(Vec<String>),
    /// The proxy's settings are taken to be its defaults.
    AssumedSettings,
    /// The format has no error numbers, so pins by errors are missing.
    NoErrorNumbers,
    /// With no snapshots, pins by most warnings are missing, and a reset does not end a hold.
    NoSnapshots,
}

/// Why a log seems to lack statements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sampling {
    /// The settings say so: a rate limit, or logging by rule.
    BySettings,
    /// So many BEGINs and COMMITs, of so many, lack their other half.
    Unpaired(u64, u64),
    /// It has locking reads, and no BEGIN or COMMIT.
    LockingReadsAlone,
    /// So many sessions of the audit log have no statement in it.
    SilentSessions(u64),
    /// It has no read.
    NoReads,
    /// It has nothing but reads.
    OnlyReads,
}

impl Reason {
    /// What it makes of the verdict.
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::NothingSelected(_) | Self::Incomplete(_) | Self::Damaged(.., true) => {
                Verdict::Unusable
            }
            Self::LostStatements(lost, all) if lost * 10 >= *all => Verdict::Unusable,
            Self::MostlyUntagged(_)
            | Self::NoServer(..)
            | Self::PoolSizeUnknown
            | Self::NaturalKeys(_)
            | Self::AssumedSettings
            | Self::NoErrorNumbers
            | Self::NoSnapshots => Verdict::Sound,
            _ => Verdict::Estimated,
        }
    }

    /// Whether it is about this input, and so a warning. Otherwise it is a note: a limit of the
    /// method or of the log's format.
    pub fn is_warning(&self) -> bool {
        !matches!(
            self,
            Self::WaitingEstimated
                | Self::PoolSizeInferred
                | Self::PoolSizeUnknown
                | Self::LocksInferred
                | Self::InferredTransactions(_)
                | Self::NaturalKeys(_)
                | Self::AssumedSettings
                | Self::NoErrorNumbers
                | Self::NoSnapshots
        )
    }

    /// Whether a tag could be over its budget by what is missing.
    pub fn may_hide_a_breach(&self) -> bool {
        match self {
            // A log that is still being written ends in half a record, with nothing after it.
            Self::Damaged(Fault::TornRecord, found, _) => found.time > 0,
            Self::Damaged(fault, ..) => fault.loses_records(),
            Self::LostStatements(..)
            | Self::UnreadSources(_)
            | Self::SampledFromSnapshots(_)
            | Self::Unseen(_)
            | Self::HoldsCutOff(_)
            | Self::StoppedEarly
            | Self::EvictedSessions(_) => true,
            _ => self.verdict() == Verdict::Unusable,
        }
    }
}

impl Quality {
    /// Judges the evidence for a bucket.
    pub fn of(bucket: &Bucket) -> Self {
        let mut reasons = about_the_sources(bucket);
        reasons.extend(about_the_method(bucket));
        reasons.sort_by_key(|reason| std::cmp::Reverse(reason.verdict() == Verdict::Unusable));
        Self { verdict: reasons.iter().map(Reason::verdict).max().unwrap_or_default(), reasons }
    }

    /// The reasons for which a budget that seems to be kept may not be.
    pub fn hiding_a_breach(&self) -> impl Iterator<Item = &Reason> {
        self.reasons.iter().filter(|reason| reason.may_hide_a_breach())
    }

    /// Whether the log seems to lack statements.
    pub fn looks_sampled(&self) -> bool {
        self.reasons.iter().any(|reason| matches!(reason, Reason::Incomplete(_)))
    }
}

fn about_the_sources(bucket: &Bucket) -> Vec<Reason> {
    let (evidence, hold) = (&bucket.evidence, bucket.hold());
    let seen = &evidence.counts;
    let held_by = |name: &str| -> Micros {
        let accounts = bucket.accounts.iter().filter(|((tag, _), _)| tag.name() == name);
        accounts.map(|(_, account)| account.totals.hold()).sum()
    };
    let (untagged, unseen, over_cap) = (held_by(UNTAGGED), held_by(UNSEEN), held_by(OVER_CAP));
    let unconfirmed = bucket.accounts.values().map(|account| account.totals.unconfirmed).sum();
    let (open_at_end, vanished) = (seen.holds_open_at_end, seen.holds_with_unknown_end);
    let proxies = || evidence.unaudited_proxies.iter().cloned().collect();
    let found = [
        (seen.events > 0 && seen.selected_events == 0 && hold == 0)
            .then_some(Reason::NothingSelected(seen.events)),
        sampling(seen).map(Reason::Incomplete),
        (seen.lost_statements > 0).then_some(Reason::LostStatements(
            seen.lost_statements,
            seen.lost_statements + seen.events,
        )),
        (seen.unread_sources > 0).then_some(Reason::UnreadSources(seen.unread_sources)),
        (seen.samples > 0).then_some(Reason::SampledFromSnapshots(seen.samples)),
        (untagged * 2 > hold).then(|| Reason::MostlyUntagged(untagged as f64 / hold as f64)),
        (unseen > 0).then_some(Reason::Unseen(unseen)),
        (seen.unaudited > 0).then(|| Reason::NoAuditLog(proxies())),
        (seen.holds_cut_off > 0).then_some(Reason::HoldsCutOff(seen.holds_cut_off)),
        (seen.sessions_joined_late > 0 && seen.snapshots == 0)
            .then_some(Reason::JoinedLate(seen.sessions_joined_late, seen.sessions)),
        (seen.stopped_early > 0).then_some(Reason::StoppedEarly),
        (seen.sessions_of_another_proxy > 0).then_some(Reason::MixedProxies),
        (seen.snapshots_of_another_proxy > 0).then_some(Reason::OtherProxysSnapshots),
        (seen.restarts > 0).then_some(Reason::Restarts(seen.restarts)),
        (open_at_end + vanished > 0 || unconfirmed > 0).then_some(Reason::UnknownEnds {
            open_at_end,
            vanished,
            unconfirmed,
        }),
        (seen.over_pool_size > 0).then_some(Reason::OverPoolSize),
        (seen.without_insert_id > 0).then_some(Reason::NoInsertIds),
        (seen.without_digest > seen.events / 2).then_some(Reason::NoDigests),
        (seen.under_unfollowed_rules > 0).then_some(Reason::UnfollowedRules),
        (over_cap > 0).then_some(Reason::OverCap(over_cap)),
        (seen.evicted_sessions > 0).then_some(Reason::EvictedSessions(seen.evicted_sessions)),
    ];
    let unserved = bucket.hostgroups_without_server().into_iter();
    let duration = bucket.covered.duration();
    let damage = evidence.faults.iter().map(|(fault, found)| {
        // No record of either format is shorter, so this errs towards a large loss.
        const SHORTEST_RECORD: u64 = 64;
        let by_bytes =
            *fault != Fault::NulRun && found.bytes / SHORTEST_RECORD >= seen.events.max(1);
        let by_time = found.time > 0 && found.time * 10 >= duration;
        Reason::Damaged(*fault, found.clone(), fault.loses_records() && (by_time || by_bytes))
    });
    let unserved = unserved.map(|(hostgroup, timeouts)| Reason::NoServer(hostgroup, timeouts));
    found.into_iter().flatten().chain(unserved).chain(damage).collect()
}

fn about_the_method(bucket: &Bucket) -> impl Iterator<Item = Reason> {
    let (evidence, sizes) = (&bucket.evidence, || bucket.pools.values().map(|pool| pool.size));
    let seen = &evidence.counts;
    let is_logged = seen.events > 0;
    let keys = || evidence.natural_keys.iter().cloned().collect();
    [
        (is_logged && !bucket.full_periods().is_empty()).then_some(Reason::WaitingEstimated),
        sizes().flatten().any(|size| size.is_inferred).then_some(Reason::PoolSizeInferred),
        (is_logged && sizes().any(|size| size.is_none())).then_some(Reason::PoolSizeUnknown),
        bucket.chains.values().any(|it| it.measured < it.blocked).then_some(Reason::LocksInferred),
        (seen.inferred_transactions > 0)
            .then_some(Reason::InferredTransactions(seen.inferred_transactions)),
        (!evidence.natural_keys.is_empty()).then(|| Reason::NaturalKeys(keys())),
        (seen.under_assumed_settings > 0).then_some(Reason::AssumedSettings),
        (seen.without_errno > 0).then_some(Reason::NoErrorNumbers),
        (is_logged && seen.snapshots == 0).then_some(Reason::NoSnapshots),
    ]
    .into_iter()
    .flatten()
}

/// A whole log has next to no contradictions. What is only unusual counts too, unless the settings
/// were read, show that everything is logged, and no session is silent.
fn sampling(seen: &Counts) -> Option<Sampling> {
    let many = |part: u64, whole: u64, least: u64, percent: u64| {
        part >= least && part * 100 >= percent * whole
    };
    let (unpaired, boundaries) = (seen.unpaired_boundaries, seen.boundaries);
    let is_in_doubt = seen.under_assumed_settings > 0 || seen.silent_sessions > 0;
    if seen.under_partial_logging > 0 {
        Some(Sampling::BySettings)
    } else if many(unpaired, boundaries, 5, 10) || many(unpaired, boundaries, 20, 1) {
        Some(Sampling::Unpaired(unpaired, boundaries))
    } else if boundaries == 0
        && many(seen.locking_reads_outside_transactions, seen.locking_reads, 20, 50)
    {
        Some(Sampling::LockingReadsAlone)
    } else if many(seen.silent_sessions, seen.silent_sessions + seen.sessions, 20, 50)
        && seen.under_assumed_settings > 0
    {
        Some(Sampling::SilentSessions(seen.silent_sessions))
    } else if is_in_doubt
        && seen.reads == 0
        && seen.events >= 100
        && (boundaries == 0 || seen.silent_sessions > 0)
    {
        Some(Sampling::NoReads)
    } else {
        (is_in_doubt && seen.reads == seen.events && seen.events >= 1000)
            .then_some(Sampling::OnlyReads)
    }
}
