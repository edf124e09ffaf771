//! From the paths that a reading command is given to a [`Summary`].

use std::io;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use holdtime_core::bucket::{Bucket, MAX_TAGS};
use holdtime_core::hold::Batch;
use holdtime_core::parse::GroupBy;
use holdtime_core::profile::{Detail, Profiler};
use holdtime_core::tag::Tag;
use holdtime_core::time::Window;

use super::scope::ScopeArgs;
use crate::error::Error;
use crate::history::{self, Sources};
use crate::input::{Input, Options};
use crate::render::name_of;
use crate::summary::Summary;

const GROUPINGS: [(GroupBy, &str); 5] = [
    (GroupBy::Tag, "The tag in the statement's comments"),
    (GroupBy::User, "The database user"),
    (GroupBy::Client, "The client's address, without its port"),
    (GroupBy::Schema, "The default schema"),
    (
        GroupBy::Digest,
        "The statement without its literals; for a transaction, its first read or write",
    ),
];

/// Reads a value of `--by`.
pub(super) fn group_by() -> impl TypedValueParser<Value = GroupBy> {
    let names = GROUPINGS.map(|(by, help)| PossibleValue::new(name_of(by)).help(help));
    PossibleValuesParser::new(names).map(|name| {
        GROUPINGS.into_iter().map(|(by, _)| by).find(|by| name_of(*by) == name).unwrap_or_default()
    })
}

/// What a command wants of its sources.
#[derive(Default)]
pub(super) struct Wanted<'a> {
    pub by: GroupBy,
    /// With none, there is no profile, and so no findings.
    pub detail: Option<Detail>,
    pub literals: bool,
    /// Says which tags must keep their names, however many there are.
    pub is_named: Option<&'a dyn Fn(&Tag) -> bool>,
}

impl Wanted<'_> {
    pub fn options(&self, scope: &ScopeArgs) -> Result<Options, Error> {
        scope.options(self.by, self.has_single_holds(), self.literals)
    }

    pub fn has_single_holds(&self) -> bool {
        self.detail.as_ref().is_some_and(|detail| *detail != Detail::Findings)
    }
}

pub(super) fn summary(
    paths: &[PathBuf],
    scope: &ScopeArgs,
    wanted: &Wanted<'_>,
) -> Result<Summary, Error> {
    if let Some((mut sources, window)) = history(paths, scope, wanted)? {
        return sources.summary(window);
    }
    let options = wanted.options(scope)?;
    read(Input::open(paths, &options)?, &options, wanted, |_| Ok(()))
}

/// `None` unless the paths are state folders or sidecars.
pub(super) fn history(
    paths: &[PathBuf],
    scope: &ScopeArgs,
    wanted: &Wanted<'_>,
) -> Result<Option<(Sources, Window)>, Error> {
    if !paths.iter().any(|path| history::is_source(path)) {
        return Ok(None);
    }
    let is_filtered =
        !(scope.hostgroup.is_empty() && scope.user.is_empty() && scope.schema.is_empty());
    if is_filtered || wanted.by != GroupBy::Tag || wanted.literals || scope.model.is_given() {
        return Err(Error::Usage(
            "--by, --literals, the filters and the model's options need logs; history is kept by \
             tag, as its sidecar counted it"
                .into(),
        ));
    }
    let mut sources = Sources::open(paths, scope.token.token()?.as_ref())?;
    let window = sources.window(scope.since, scope.until)?;
    Ok(Some((sources, window)))
}

/// Reads the input to its end. `also` is given each batch too.
pub(super) fn read(
    mut input: Input,
    options: &Options,
    wanted: &Wanted<'_>,
    mut also: impl FnMut(&Batch) -> io::Result<()>,
) -> Result<Summary, Error> {
    let (mut bucket, mut available) = (Bucket::new(input.window), None);
    let mut profiler = wanted.detail.clone().map(|it| Profiler::new(input.window, it, None));
    let is_named = |tag: &Tag| wanted.is_named.is_some_and(|is_named| is_named(tag));
    input.read(|batch| {
        bucket.add(batch);
        bucket.bound_tags(MAX_TAGS, is_named);
        profiler.iter_mut().for_each(|profiler| profiler.add(batch));
        available = batch.covered.iter().map(|(_, it)| *it).chain(available).reduce(Window::hull);
        also(batch)
    })?;
    bucket.keep_heaviest(MAX_TAGS, is_named);
    Ok(Summary {
        by: wanted.by,
        tag_keys: options.parse.tag_keys.clone(),
        warnings: input.skipped,
        available,
        ..Summary::new(bucket, profiler.map(Profiler::finish).unwrap_or_default())
    })
}
