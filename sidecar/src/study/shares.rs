//! Who held and who waited over some short time.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::time::Micros;
use crate::totals::{Account, GroupId};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    pub held: Micros,
    pub waiting: Micros,
    pub timeouts: u32,
    /// Reads and writes that ended here and had not waited for the pool, and their time.
    pub statements: u32,
    pub executing: Micros,
}

/// The lightest accounts count as [`GroupId::OTHERS`].
#[derive(Clone, Debug)]
pub(crate) struct Shares {
    by_account: HashMap<Account, Share>,
    /// So many accounts outlast a folding.
    kept: usize,
    fold_at: usize,
}

impl Shares {
    pub fn new(kept: usize) -> Self {
        Self { by_account: HashMap::default(), kept, fold_at: 2 * kept }
    }

    /// It folds only at the end, so the order of the parts does not matter.
    pub fn add(&mut self, parts: impl IntoIterator<Item = (Account, Share)>) {
        for (account, share) in parts {
            *self.by_account.entry(account).or_default() += share;
        }
        if self.by_account.len() > self.fold_at {
            self.fold();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Account, Share)> {
        self.by_account.iter().map(|(account, share)| (*account, *share))
    }

    fn fold(&mut self) {
        let rank =
            |account: &Account, share: &Share| (Reverse(share.held + share.waiting), *account);
        let mut ranks: Vec<_> = self.by_account.iter().map(|(it, share)| rank(it, share)).collect();
        let (_, &mut first_folded, _) = ranks.select_nth_unstable(self.kept);
        let folded = self.by_account.extract_if(|account, share| {
            rank(account, share) >= first_folded && account.group != GroupId::FILTERED_OUT
        });
        for (account, share) in folded.collect::<Vec<_>>() {
            let others = Account { group: GroupId::OTHERS, ..account };
            *self.by_account.entry(others).or_default() += share;
        }
        self.fold_at = self.by_account.len() + self.kept;
    }
}

impl std::ops::AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        self.held += other.held;
        self.waiting += other.waiting;
        self.timeouts = self.timeouts.saturating_add(other.timeouts);
        // A mean stays right when the count is full.
        if let Some(statements) = self.statements.checked_add(other.statements) {
            (self.statements, self.executing) = (statements, self.executing + other.executing);
        }
    }
}
