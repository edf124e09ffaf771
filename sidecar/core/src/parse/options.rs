//! What the user chooses about how statements are read.

use serde::{Deserialize, Serialize};

/// How statements get their tags, and what is kept of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The values of `--tag-key`. `None` is `conn_tag`, and the frameworks' own keys for as long as
    /// no statement has had a `conn_tag`.
    pub tag_keys: Option<Vec<String>>,
    /// What stands for the tag.
    pub by: GroupBy,
    /// Whose time is counted.
    pub filters: Filters,
    /// Whether statements get their details, for the outputs that show single holds.
    pub details: bool,
    /// Whether those include the text as it was sent.
    pub literals: bool,
}

/// What time is charged to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupBy {
    /// The tag in the statement's comments.
    #[default]
    Tag,
    /// The database user.
    User,
    /// The client's address, without its port.
    Client,
    /// The default schema.
    Schema,
    /// The statement without its literals; for a transaction, its first read or write.
    Digest,
}

/// An empty list lets everything through.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filters {
    /// `--hostgroup`.
    pub hostgroups: Vec<u32>,
    /// `--user`.
    pub users: Vec<String>,
    /// `--schema`.
    pub schemas: Vec<String>,
}

impl Filters {
    #[inline]
    pub(super) fn pass(&self, hostgroup: Option<u32>, user: &[u8], schema: &[u8]) -> bool {
        let any_of = |names: &[String], name: &[u8]| {
            names.is_empty() || names.iter().any(|wanted| wanted.as_bytes() == name)
        };
        (self.hostgroups.is_empty() || hostgroup.is_some_and(|id| self.hostgroups.contains(&id)))
            && any_of(&self.users, user)
            && any_of(&self.schemas, schema)
    }
}
