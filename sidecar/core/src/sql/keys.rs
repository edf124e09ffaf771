//! Chooses a statement's tag from its comments.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::class::is_key;
use super::comment::{Pair, pairs};

/// The key that this project's own tags have.
pub const DEFAULT_TAG_KEY: &str = "conn_tag";
/// The key that stands for a whole comment which has no keys.
const WHOLE_COMMENT: &str = "comment";
const JOINER: char = '#';

/// Refuses a value of `--tag-key` that no comment could have.
pub fn check_tag_key(key: &str) -> Result<String, &'static str> {
    let is_valid = key.split(JOINER).all(|part| !part.is_empty() && part.bytes().all(is_key));
    is_valid.then(|| key.into()).ok_or(
        "a key has only letters, digits, '_', '-' and '.'; '#' joins keys, as in controller#action",
    )
}

/// The keys that are tried in order. `a#b` joins the values of `a` and `b`.
#[derive(Clone, Debug)]
pub struct TagKeys {
    /// The parts of all keys, each with its key's place in the order.
    parts: Vec<(Box<str>, usize)>,
}

impl TagKeys {
    /// The first has the highest rank.
    pub fn new(keys: &[impl AsRef<str>]) -> Self {
        let ranked = keys.iter().enumerate();
        let parts = ranked.flat_map(|(rank, key)| {
            key.as_ref().split(JOINER).map(move |part| (part.into(), rank))
        });
        Self { parts: parts.collect() }
    }

    /// The value of the first key that any of the comments has, and that key's index. A joined key
    /// needs its first part, and leaves out the others that are absent.
    #[inline]
    pub fn find<'a>(
        &self,
        comments: impl Iterator<Item = &'a [u8]>,
    ) -> Option<(Cow<'a, [u8]>, usize)> {
        let is_first_alone = self.parts.get(1).is_none_or(|&(_, rank)| rank > 0);
        let (mut found, mut keyless) = (SmallVec::<[(usize, Pair<'a>); 4]>::new(), None);
        for comment in comments {
            let mut has_keys = false;
            for pair in pairs(comment) {
                has_keys = true;
                for (index, (name, _)) in self.parts.iter().enumerate() {
                    if name.as_bytes() != pair.key {
                        continue;
                    } else if index == 0 && is_first_alone {
                        return Some((pair.decoded(), 0));
                    } else if found.iter().all(|(other, _)| *other != index) {
                        found.push((index, pair));
                    }
                }
            }
            // `/*+ … */` is a hint to the optimizer.
            if !has_keys && keyless.is_none() && !comment.starts_with(b"+") {
                keyless = Some(comment.trim_ascii()).filter(|text| !text.is_empty());
            }
        }
        let value = |index: usize| match found.iter().find(|(own, _)| *own == index) {
            Some((_, pair)) => Some(pair.decoded()),
            None => keyless.filter(|_| *self.parts[index].0 == *WHOLE_COMMENT).map(Cow::Borrowed),
        };
        let rank = |index: usize| self.parts[index].1;
        let mut first_parts =
            (0..self.parts.len()).filter(|&at| at == 0 || rank(at - 1) != rank(at));
        let (first, mut tag) = first_parts.find_map(|index| Some((index, value(index)?)))?;
        let others = (first + 1..self.parts.len()).take_while(|&index| rank(index) == rank(first));
        for other in others.filter_map(value) {
            tag = [&*tag, &[JOINER as u8], &*other].concat().into();
        }
        Some((tag, rank(first)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::comment::LONGEST_VALUE;
    use super::super::{Scanner, listed_keys};
    use super::*;
    use crate::dialect::Side;

    fn tag(text: &str, keys: &[&str]) -> Option<String> {
        let mut scanner = Scanner::new(Side::MySql);
        scanner.scan(text.as_bytes());
        let found = TagKeys::new(keys).find(scanner.comments(text.as_bytes()));
        found.map(|(value, _)| String::from_utf8_lossy(&value).into_owned())
    }

    #[test]
    fn tags_are_read_as_applications_write_them() {
        for (comment, key, value) in [
            ("application:Back office,controller:orders", "application", Some("Back office")),
            ("controller:orders,application:Back office", "application", Some("Back office")),
            (" application:Back office,controller:orders ", "controller", Some("orders")),
            (" conn_tag:pay for the cart, then leave ", "conn_tag", Some("pay")),
            ("conn_tag:pay route:cart", "conn_tag", Some("pay")),
            (r#" {"app": "dbt", "node_id": "model.shop.a+b"} "#, "node_id", Some("model.shop.a+b")),
            (r#"{"a":{"job":"caf\u00e9 \"x\""},"n":7}"#, "job", Some("café \"x\"")),
            (r#"{"job": null, "shop": 7}"#, "job", None),
            (r#"{"job": null, "shop": 7}"#, "shop", Some("7")),
            ("action='create',controller='orders'", "controller#action", Some("orders#create")),
            ("controller='orders'", "controller#action", Some("orders")),
            ("action='create'", "controller#action", None),
            (r" Shop\Cart::load ", "comment", Some(r"Shop\Cart::load")),
            ("+ NO_ICP(t) */ /* a:b */ /* nightly job ", "comment", Some("nightly job")),
            ("comment:x", "comment", Some("x")),
        ] {
            assert_eq!(
                tag(&format!("SELECT 1 /*{comment}*/"), &[key]).as_deref(),
                value,
                "{comment}"
            );
        }
    }

    #[test]
    fn only_the_keys_of_a_list_of_pairs_are_shown() {
        let keys = |comment: &str| listed_keys(comment.as_bytes()).collect::<Vec<_>>().join(" ");
        assert_eq!(keys("action='a b',db_driver:c, line: 7, job=x"), "action db_driver line job");
        assert_eq!(keys(r#" {"app": "dbt", "node_id": "x"} "#), "app node_id");
        for prose in [" ann@example.com: retry ", " example.com:443 ", " asked by Ann: why "] {
            assert_eq!(keys(prose), "", "{prose}");
        }
    }

    #[test]
    fn a_key_that_no_comment_can_have_is_refused() {
        assert!(check_tag_key("controller#action").is_ok());
        assert!(["", "a#", "a b", "a:"].iter().all(|key| check_tag_key(key).is_err()));
    }

    #[test]
    fn the_default_key_is_found_in_any_comment() {
        for text in [
            "/* conn_tag: pay */ BEGIN",
            "/**conn_tag:pay**/ BEGIN",
            "BEGIN /*conn_tag:pay*/",
            "/* conn_tag='pay' */ BEGIN",
            "/* conn_tag = \"pay\" */ BEGIN",
            "/* conn_tag: pay */ BEGIN",
            "/* hostgroup=1;conn_tag=pay; */ BEGIN",
            "/* note: conn_tag:pay */ BEGIN",
            "/* other */ SELECT /*+ NO_ICP(t) */ 1 -- conn_tag:pay",
            "SELECT '/* conn_tag:wrong */' # conn_tag:pay\n",
            "/* conn_tag:pay */ SELECT 1 /* conn_tag:second */",
        ] {
            assert_eq!(tag(text, &["conn_tag"]).as_deref(), Some("pay"), "{text}");
        }
    }

    #[test]
    fn look_alikes_are_not_tags() {
        for text in [
            "SELECT '/* conn_tag:x */'",
            "SELECT 'a\\' /* conn_tag:x */'",
            "SELECT `/* conn_tag:x */`",
            "SELECT conn_tag='x'",
            "/* my_conn_tag:x */ SELECT 1",
            "/* route='conn_tag:x' */ SELECT 1",
            "/* conn_tag: */ SELECT 1",
            "/* conn_tag: route=x */ SELECT 1",
            "/* conn_tag='' */ SELECT 1",
        ] {
            assert_eq!(tag(text, &["conn_tag"]), None, "{text}");
        }
    }

    #[test]
    fn framework_comments_are_decoded() {
        for (text, key, value) in [
            ("SELECT 1 /*controller='pay',route='cart%2Fpay'*/", "route", "cart/pay"),
            ("SELECT 1 /*route='cart%%2Fpay'*/", "route", "cart/pay"),
            ("SELECT 1 /*route='GET+%2Fa%2Bb'*/", "route", "GET /a+b"),
            ("SELECT 1 /*a='x\\',route=y',route='o\\'k'*/", "route", "o'k"),
            ("/*application:Shop,job:Billing::Charge*/ SELECT 1", "job", "Billing::Charge"),
            ("/*dddbs='orders',ddps='checkout'*/ /* x */ SELECT 1", "ddps", "checkout"),
        ] {
            assert_eq!(tag(text, &[key]).as_deref(), Some(value), "{text}");
        }
    }

    #[test]
    fn an_endless_value_is_cut() {
        let text = format!("/*a='{}',b='c'*/", "+".repeat(3 * LONGEST_VALUE));
        assert_eq!(tag(&text, &["a"]), Some(" ".repeat(LONGEST_VALUE)));
        assert_eq!(tag(&text, &["b"]).as_deref(), Some("c"));
    }

    #[test]
    fn keys_are_tried_in_the_order_given() {
        let text = "/*controller='cart'*/ SELECT 1 /*job:Charge*/";
        assert_eq!(tag(text, &["absent", "job", "controller"]).as_deref(), Some("Charge"));
        assert_eq!(tag(text, &["controller", "job"]).as_deref(), Some("cart"));
    }
}
