//! The name of a business process, and the async scope that carries it.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::Instrument;

const MAX_BYTES: usize = 128;

tokio::task_local! {
    static SCOPE: (Tag, Moment);
}

/// Orders scopes and transactions by when they were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(u64);

impl Moment {
    pub(super) fn now() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// The name of a business process, such as `checkout_completion`.
///
/// It has 1 to 128 ASCII letters, digits and `_ . : / # -`. Without `*` it cannot close its
/// comment, and without `=` and `;` it cannot carry a ProxySQL hint. Each tag is a metric label
/// and has prepared statements of its own, so keep ids out of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tag(Cow<'static, str>);

/// The text cannot be a [`Tag`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a tag: use 1 to {MAX_BYTES} ASCII letters, digits and _ . : / # -")]
pub struct InvalidTag(String);

impl Tag {
    /// Checks a name that is known only at run time.
    pub fn new(name: impl Into<String>) -> Result<Self, InvalidTag> {
        let name = name.into();
        if is_valid(&name) {
            Ok(Self(Cow::Owned(name)))
        } else {
            Err(InvalidTag(name.chars().take(2 * MAX_BYTES).collect()))
        }
    }

    /// Makes a tag from a literal.
    ///
    /// # Panics
    ///
    /// If the name is not valid. In a `const`, that is a compile error:
    ///
    /// ```compile_fail,E0080
    /// # use holdtime_engine::tagging::Tag;
    /// const TAG: Tag = Tag::from_static("pay */ DROP");
    /// # drop(TAG);
    /// ```
    pub const fn from_static(name: &'static str) -> Self {
        assert!(is_valid(name), "a tag has 1 to 128 ASCII letters, digits and _ . : / # -");
        Self(Cow::Borrowed(name))
    }

    /// Names a web route by its pattern: `GET` and `/orders/{id}` make `GET:/orders/:id`. Other
    /// characters that a tag cannot have become `_`. Pass the pattern, and never the path.
    pub fn for_route(method: &str, pattern: &str) -> Self {
        let name = format!("{method}:{pattern}");
        let name = name.chars().filter(|c| !matches!(c, '}' | '*')).map(|c| match c {
            '{' => ':',
            _ if is_valid(c.encode_utf8(&mut [0; 4])) => c,
            _ => '_',
        });
        Self(name.take(MAX_BYTES).collect())
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Runs `future` with this tag on its statements, in a tracing span with a `conn_tag` field.
    ///
    /// Scopes nest, and the innermost wins. A spawned task does not inherit one.
    pub fn scope<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        let span = tracing::info_span!("scope", conn_tag = self.as_str());
        SCOPE.scope((self, Moment::now()), future.instrument(span))
    }

    /// The tag of the innermost enclosing [`scope`](Self::scope), to hand on to a spawned task.
    pub fn current() -> Option<Self> {
        SCOPE.try_with(|(tag, _)| tag.clone()).ok()
    }

    /// The same, if that scope was made after `moment`.
    pub(super) fn current_since(moment: Moment) -> Option<Self> {
        SCOPE.try_with(|(tag, made)| (*made > moment).then(|| tag.clone())).ok().flatten()
    }

    pub(super) fn into_label(self) -> Cow<'static, str> {
        self.0
    }
}

pub(super) const fn is_valid(name: &str) -> bool {
    let mut rest = name.as_bytes();
    while let [byte, tail @ ..] = rest {
        if !byte.is_ascii_alphanumeric() && !matches!(byte, b'_' | b'.' | b':' | b'/' | b'#' | b'-')
        {
            return false;
        }
        rest = tail;
    }
    !name.is_empty() && name.len() <= MAX_BYTES
}

impl FromStr for Tag {
    type Err = InvalidTag;

    fn from_str(name: &str) -> Result<Self, InvalidTag> {
        Self::new(name)
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_names_that_applications_use() {
        let longest = "x".repeat(MAX_BYTES);
        for name in ["checkout", "Billing::Charge", "cart/pay", "Orders#create", "v1.2-a", &longest]
        {
            assert_eq!(Tag::new(name).unwrap().as_str(), name);
        }
    }

    #[test]
    fn refuses_what_could_leave_the_comment_or_be_a_hint() {
        let long = "x".repeat(MAX_BYTES + 1);
        for name in
            ["", "a*/", "a;hostgroup=2", "a=b", "a b", "a\n", "a\0", "a?", "a@", "a'", "é", &long]
        {
            assert!(Tag::new(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn any_route_makes_a_valid_tag() {
        assert_eq!(Tag::for_route("GET", "/orders/{id}/{*rest}").as_str(), "GET:/orders/:id/:rest");
        assert_eq!(Tag::for_route("", "*/ é;a=1").as_str(), ":/___a_1");
        assert!(is_valid(Tag::for_route("GET", &"é".repeat(500)).as_str()));
    }

    #[tokio::test]
    async fn the_innermost_scope_wins_and_ends() {
        let (outer, inner) = (Tag::from_static("outer"), Tag::from_static("inner"));
        let seen = outer
            .clone()
            .scope(async { (inner.clone().scope(async { Tag::current() }).await, Tag::current()) })
            .await;
        assert_eq!(seen, (Some(inner), Some(outer)));
        assert_eq!(Tag::current(), None);
    }
}
