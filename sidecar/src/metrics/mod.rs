//! The text that `holdtime run` serves to Prometheus.
//!
//! Batches are added to the `counters`. A scrape raises what has been `served` to those, and writes
//! it `by_tag`. Every other series is set through the `metrics` crate, as [`declared`], on a
//! recorder that lasts for one scrape, so that a series which is no longer set is gone.

mod by_tag;
mod counters;
pub(crate) mod declared;
mod labels;
mod served;

use std::collections::BTreeMap;

use holdtime_core::hold::Batch;
use holdtime_core::pool::{Hostgroup, Pool};
use holdtime_core::tag::{OVER_CAP, Tag};
use holdtime_core::time::{Micros, seconds};
use metrics::Label;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

pub(crate) use self::counters::{Counters, Histogram, HostgroupId};
use self::counters::{Increase, TagCounters};
use self::declared::Metric;
pub(crate) use self::labels::label;
use self::served::Estimate;
pub(crate) use self::served::Served;

pub(crate) struct Metrics {
    counters: Counters,
    increase: Increase,
    pub served: Served,
    max_tags: usize,
    /// These are listed whatever the cap.
    wanted: Vec<Tag>,
}

/// The counters have been written, and the other series are yet to be set.
pub(crate) struct Scrape {
    recorder: PrometheusRecorder,
    text: String,
}

impl Scrape {
    pub fn finish(self, set_gauges: impl FnOnce()) -> String {
        metrics::with_local_recorder(&self.recorder, set_gauges);
        self.text + &self.recorder.handle().render().replace("\n\n", "\n")
    }
}

impl Metrics {
    pub fn new(mut counters: Counters, served: Served, max_tags: usize, wanted: Vec<Tag>) -> Self {
        // A tag that is newer than the checkpoint keeps its series.
        for name in served.tags.keys() {
            let new = || TagCounters { is_listed: true, ..TagCounters::default() };
            counters.tags.entry(Tag::new(name)).or_insert_with(new);
        }
        // The first recorder calibrates a clock, which should not delay the first scrape.
        drop(PrometheusBuilder::new().build_recorder());
        Self { counters, increase: Increase::default(), served, max_tags, wanted }
    }

    pub fn add(&mut self, batch: &Batch) {
        self.increase.add(batch);
        if self.increase.is_large(self.max_tags) {
            self.update();
        }
    }

    /// Brings the counters up to date with the batches that have been added.
    pub fn update(&mut self) -> &Counters {
        self.counters.add(std::mem::take(&mut self.increase), self.max_tags, &self.wanted);
        &self.counters
    }

    /// The counters as they would be with these batches too.
    pub fn counters_with(&mut self, batches: &[Batch]) -> Counters {
        let mut counters = self.update().clone();
        let mut increase = Increase::default();
        batches.iter().for_each(|batch| increase.add(batch));
        counters.add(increase, self.max_tags, &self.wanted);
        counters
    }

    /// With no `unsettled` batches, the counters are left out.
    pub fn begin_scrape(&mut self, unsettled: Option<&[Batch]>, now: Micros) -> Scrape {
        let (recorder, mut text) = (PrometheusBuilder::new().build_recorder(), String::new());
        if let Some(unsettled) = unsettled {
            let estimates = self.estimates(unsettled);
            self.served.raise(estimates, now);
            by_tag::write(&self.served, &mut text);
            metrics::with_local_recorder(&recorder, || self.set_sums());
        }
        Scrape { recorder, text }
    }

    /// The labels of a tag in a hostgroup.
    pub fn labels(&self, tag: &Tag, hostgroup: &Hostgroup) -> Vec<Label> {
        let tag = label("tag", self.listed_name(tag));
        [tag].into_iter().chain(hostgroup_label(hostgroup)).collect()
    }

    /// Sets a counter, to no less than it has been served with.
    fn count(&mut self, metric: Metric, kind: Option<&'static str>, value: u64) {
        let labels = kind.map(|kind| Label::new("kind", kind)).into_iter().collect();
        metric.count(labels, self.served.raise_other(metric.name, kind.unwrap_or_default(), value));
    }

    pub fn set_admin_counters(&self) {
        for metric in [declared::ENDED, declared::LOST] {
            metric.count(Vec::new(), self.served.other(metric.name));
        }
    }

    /// Whether the tag has ever been counted, also before a restart.
    pub fn has_seen(&self, name: &str) -> bool {
        self.counters.tags.get(&Tag::new(name)).is_some_and(|it| !it.hostgroups.is_empty())
    }

    fn listed_name<'a>(&self, tag: &'a Tag) -> &'a str {
        if self.counters.tags.get(tag).is_some_and(|it| it.is_listed) {
            tag.name()
        } else {
            OVER_CAP
        }
    }

    /// By the value of the label `tag`.
    fn estimates(&mut self, unsettled: &[Batch]) -> BTreeMap<String, Estimate> {
        let is_named =
            |tag: &Tag| self.counters.tags.contains_key(tag) || self.wanted.contains(tag);
        let unsettled = Increase::of_open(unsettled, self.max_tags, is_named);
        // A tag that has only an open hold is listed too.
        unsettled
            .holds()
            .for_each(|(tag, ..)| _ = self.counters.tags.entry(tag.clone()).or_default());
        self.update();
        let mut estimates = BTreeMap::<String, Estimate>::new();
        for (tag, counters) in &self.counters.tags {
            let name = labels::visible(self.listed_name(tag));
            estimates.entry(name).or_default().settled.merge(counters);
        }
        for (tag, hostgroup, hold) in unsettled.holds() {
            let estimate = estimates.entry(labels::visible(self.listed_name(tag))).or_default();
            *estimate.unsettled.entry(hostgroup).or_default() += hold;
        }
        estimates
    }

    fn set_sums(&mut self) {
        for (tag, served) in &self.served.tags {
            for (hostgroup, series) in &served.hostgroups {
                let labels = [label("tag", tag)].into_iter().chain(labels::hostgroup(*hostgroup));
                let labels: Vec<_> = labels.collect();
                declared::OPEN_HOLDS.set_with(labels.clone(), 0.0);
                declared::OLDEST_HOLD.set_with(labels.clone(), 0.0);
                declared::EXCESS.set_with(labels, seconds(series.excess));
            }
        }
        let over_cap =
            self.served.tags.get(OVER_CAP).into_iter().flat_map(|it| it.hostgroups.values());
        let over_cap =
            over_cap.map(|it| it.totals.reads + it.totals.writes + it.totals.other_statements);
        let evidence = self.counters.evidence.clone();
        for (metric, value) in [
            (declared::OVER_CAP, over_cap.sum()),
            (declared::EVENTS, evidence.counts.events),
            (declared::SKIPPED, evidence.skipped_records()),
            (declared::EVICTED, evidence.counts.evicted_sessions),
            (declared::RESTARTS, evidence.counts.restarts),
        ] {
            self.count(metric, None, value);
        }
        self.served.raise_other(declared::ENDED.name, "", evidence.counts.holds_ended_by_snapshot);
        self.served.raise_other(declared::LOST.name, "", evidence.counts.lost_statements);
        for (fault, found) in &evidence.faults {
            self.count(declared::FAULTS, Some(fault.name()), found.count);
        }
    }
}

/// `None` for a pool timeout whose hostgroup the log does not name.
pub(crate) fn hostgroup_label(hostgroup: &Hostgroup) -> Option<Label> {
    labels::hostgroup(hostgroup.into())
}

pub(crate) fn pool_labels(pool: &Pool) -> Vec<Label> {
    hostgroup_label(&pool.hostgroup).into_iter().chain([label("server", &pool.server)]).collect()
}

#[cfg(test)]
mod tests {
    use holdtime_core::dialect::Side;
    use holdtime_core::hold::Timeout;
    use holdtime_core::time::Window;

    use super::*;

    #[test]
    fn tags_with_no_ended_hold_do_not_pile_up_between_scrapes() {
        let pool = Pool::new(Hostgroup { proxy: "".into(), side: Side::MySql, id: Some(0) }, "");
        let mut metrics = Metrics::new(Counters::default(), Served::default(), 10, Vec::new());
        for request in 0..10_000 {
            let tag = Tag::new(&format!("request_{request}"));
            let timeout = Timeout { tag, pool: pool.clone(), time: Window::new(0, 1) };
            metrics.add(&Batch { timeouts: vec![timeout], ..Batch::default() });
        }
        assert!(metrics.increase.holds().count() <= 2_010);
        let totals = metrics.update().tags.values().flat_map(|it| it.hostgroups.values());
        assert_eq!(totals.map(|it| it.pool_timeouts).sum::<u64>(), 10_000);
    }
}
