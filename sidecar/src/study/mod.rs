//! What lies behind the totals: which statements and gaps the time went to, the worst holds, and
//! who held the pool when. Findings, `explain`, `export`, `top` and the page are made from it.
//!
//! Each open connection has a [`Story`]. It files [`Fact`]s and the [`Outline`] of each transaction
//! in the current [`Chapter`] as soon as it is known whose they are. How long a hold's first
//! statement ran is known only to the ledger, seconds later, so that statement travels through the
//! ledger as an [`Opening`], and so does a story that may be among the worst. The ledger also gives
//! the [`Usage`] of the pools over time.
//!
//! A report has one chapter. A sidecar starts a new one every few minutes, and forgets the oldest.
//! All of it is bounded, and none of it is in a checkpoint.

mod chapter;
mod chart;
mod crunch;
mod facts;
mod heaviest;
mod outline;
mod plan;
mod probe;
mod shares;
mod story;
mod timeline;
mod usage;

use std::collections::VecDeque;
use std::rc::Rc;

pub(crate) use chapter::{Chapter, Sums};
pub(crate) use chart::Chart;
pub(crate) use crunch::Crunch;
pub(crate) use facts::{After, Fact, LONG_GAP, SLOW_STATEMENT, Spent, Sql, Text};
pub(crate) use outline::Outline;
pub(crate) use plan::{Plan, Purpose, Watched, matches};
pub(crate) use probe::{Probe, UnderWay};
pub(crate) use shares::Share;
pub(crate) use story::{Login, Opening, Particulars, Story};
pub(crate) use timeline::{Act, Scene};
pub(crate) use usage::Usage;

use self::plan::Limits;
use crate::hold::Call;
use crate::time::{Micros, SECOND};
use crate::totals::{Account, GroupId, Groups};

pub(crate) const CHAPTER: Micros = 300 * SECOND;
/// The one that is being written, and those before it.
pub(crate) const CHAPTERS: usize = 3;

/// A sidecar keeps the stories of so many open holds, and sheds some at half as many more.
pub(crate) const LIVE_STORIES: usize = 2_000;
const SPARE_STORIES: usize = 500;

#[derive(Default)]
pub(crate) struct Study {
    plan: Option<Plan>,
    limits: Limits,
    focus: Option<GroupId>,
    /// Oldest first. There is one at least, if there is a plan.
    chapters: VecDeque<Chapter>,
    pub usage: Usage,
    pub probe: Option<Probe>,
    open: usize,
    in_flight: usize,
    /// Of holds that are over, for their room.
    #[expect(clippy::vec_box, reason = "the boxes are what is kept")]
    spare: Vec<Box<Story>>,
    /// For an export, which takes them away as they come.
    pub finished: Vec<Story>,
}

impl Study {
    pub fn new(plan: Option<&Plan>, groups: &mut Groups) -> Self {
        let Some(plan) = plan else { return Self::default() };
        let (limits, mut focus) = (Limits::of(&plan.purpose), None);
        match &plan.purpose {
            Purpose::Explain { tag, .. } => focus = Some(groups.id(tag.as_bytes())),
            Purpose::Live(watched) => groups.always_listed.extend(watched.named.iter().cloned()),
            Purpose::Report | Purpose::Page | Purpose::Export => {}
        }
        let chapters = [Chapter::new(limits, None)].into();
        Self {
            plan: Some(plan.clone()),
            limits,
            focus,
            chapters,
            usage: Usage::new(limits.accounts),
            ..Self::default()
        }
    }

    pub fn is_on(&self) -> bool {
        self.plan.is_some()
    }

    fn purpose(&self) -> Option<&Purpose> {
        self.plan.as_ref().map(|plan| &plan.purpose)
    }

    fn is_export(&self) -> bool {
        matches!(self.purpose(), Some(Purpose::Export))
    }

    /// The chapter for what `group` has done, unless that is of no interest.
    fn chapter(&mut self, group: GroupId) -> Option<&mut Chapter> {
        let is_wanted = group != GroupId::FILTERED_OUT
            && self.focus.is_none_or(|focus| focus == group)
            && !self.is_export();
        self.chapters.back_mut().filter(|_| is_wanted)
    }

    #[inline(always)]
    pub fn file(&mut self, group: GroupId, fact: Fact, spent: Spent) {
        if let Some(chapter) = self.chapter(group).filter(|_| spent != Spent::default()) {
            chapter.facts.add((group, fact), &spent);
        }
    }

    /// The chapters that began after `since` as one, or the latest if none did.
    pub fn chapters_since(&self, since: Micros, groups: &Groups) -> Chapter {
        let is_recent = |it: &&Chapter| it.start.as_ref().is_some_and(|start| start.at > since);
        let count = self.chapters.iter().filter(is_recent).count().max(1);
        let chapters = self.chapters.iter().skip(self.chapters.len().saturating_sub(count));
        let start = chapters.clone().next().and_then(|first| first.start.clone());
        let mut sum = Chapter::new(self.limits.times(count), start);
        chapters.for_each(|chapter| sum.absorb(chapter, groups));
        sum
    }

    /// When a sidecar's present chapter began, once it has.
    fn chapter_start(&self) -> Option<Option<Micros>> {
        let is_live = matches!(self.purpose(), Some(Purpose::Live(_)));
        let chapter = self.chapters.back().filter(|_| is_live)?;
        Some(chapter.start.as_ref().map(|start| start.at))
    }

    pub fn awaits_first_chapter(&self) -> bool {
        self.chapter_start() == Some(None)
    }

    pub fn is_chapter_due(&self, now: Micros) -> bool {
        self.chapter_start().is_some_and(|at| at.is_none_or(|at| (now - at).abs() >= CHAPTER))
    }

    pub fn turn_chapter(&mut self, start: Sums) {
        if let Some(first) = self.chapters.back_mut().filter(|last| last.start.is_none()) {
            self.usage.forget_before(start.at);
            first.start = Some(Rc::new(start));
            return;
        }
        self.usage.crunches.cut = Usage::round(start.at);
        let kept = start.at - CHAPTERS as Micros * CHAPTER + 1..=start.at;
        self.chapters.push_back(Chapter::new(self.limits, Some(Rc::new(start))));
        self.chapters
            .retain(|chapter| chapter.start.as_ref().is_some_and(|it| kept.contains(&it.at)));
        if let Some(first) = self.chapters.front().and_then(|first| first.start.as_ref()) {
            self.usage.forget_before(first.at);
        }
    }

    /// `skew` is by how much the call's time is ahead of the log's.
    pub fn begin(&mut self, call: &Call, is_cut: bool, skew: Micros) -> Box<Story> {
        self.open += 1;
        let mut story = self.spare.pop().unwrap_or_default();
        story.begin(call, is_cut, skew, self.plan.as_ref().is_some_and(Plan::tells_of_holds));
        story
    }

    fn set_aside(&mut self, story: Box<Story>) {
        if self.spare.len() < SPARE_STORIES {
            self.spare.push(story);
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.open > LIVE_STORIES * 3 / 2 && self.chapter_start().is_some() && self.probe.is_none()
    }

    /// Its hold goes on as one does that comes from a checkpoint.
    pub fn shed(&mut self, story: Box<Story>) {
        self.open -= 1;
        self.set_aside(story);
        self.chapters.back_mut().into_iter().for_each(|chapter| chapter.has_shed = true);
    }

    /// Takes the story of a hold that has ended, and gives it back if it is to go through the ledger.
    pub fn dispatch(&mut self, mut story: Box<Story>) -> Option<Box<Story>> {
        self.open -= 1;
        // A first statement that may only have waited is the first to be turned away.
        let is_wanted = match self.in_flight {
            _ if self.is_export() => true,
            count if count < self.limits.in_flight => {
                self.is_among_worst(&story, story.first_duration())
            }
            count => count < 2 * self.limits.in_flight && self.is_among_worst(&story, 0),
        };
        if !is_wanted {
            self.set_aside(story);
            return None;
        }
        if self.is_export() {
            story.scenes = story.scenes.drain(..).take(1).collect();
        }
        self.in_flight += 1;
        Some(story)
    }

    /// If it were longer by `slack`.
    fn is_among_worst(&mut self, story: &Story, slack: Micros) -> bool {
        story.lengths().any(|(group, length)| {
            self.chapter(group).is_some_and(|it| it.is_among_worst(group, length + slack))
        })
    }

    /// The ledger has found that a hold's first statement ran for `time`.
    pub fn opened(&mut self, account: Account, opening: Opening, time: Micros) {
        let (group, outline) = (account.group, opening.outline);
        let (fact, spent) = opening.into_fact(account.pool, time);
        self.file(group, fact, spent);
        let mut chapters = self.chapters.iter_mut().rev().filter(|_| outline != Outline::NONE);
        if let Some(outline) = chapters.find_map(|it| it.outlines.get_mut(&(group, outline))) {
            outline.add_to_first(time);
        }
    }

    /// Takes back a dispatched story, with its first statement settled.
    pub fn closed(&mut self, story: Box<Story>) {
        self.in_flight -= 1;
        if self.is_export() {
            return self.finished.push(*story);
        }
        if !self.is_among_worst(&story, 0) {
            return self.set_aside(story);
        }
        let story = Rc::<Story>::from(story);
        for (group, length) in story.lengths() {
            if let Some(chapter) = self.chapter(group) {
                chapter.offer(group, length, &story);
            }
        }
    }

    /// A sidecar's totals have no percentiles, and its chapters have them for some tags.
    pub fn add_length(&mut self, group: GroupId, length: Micros, groups: &Groups) {
        if let (Some(Plan { purpose: Purpose::Live(watched), .. }), Some(chapter)) =
            (&self.plan, self.chapters.back_mut())
        {
            chapter.add_length(group, length, watched, groups);
        }
    }

    pub fn watched(&self) -> Option<&Watched> {
        if let Purpose::Live(watched) = self.purpose()? { Some(watched) } else { None }
    }
}

/// A `Vec` begins with room for four, and many open holds have one statement.
fn push<T>(list: &mut Vec<T>, item: T) {
    if list.is_empty() {
        list.reserve_exact(1);
    }
    list.push(item);
}
