//! The sale's stock: putting it out, checking it against what buyers were told, and taking it back.

use serde::Serialize;

use super::failure::Failure;
use super::state::Sale;
use crate::inventory::{Audit, Inventory, ItemId};

/// One item's units.
#[derive(Serialize)]
pub(super) struct Item {
    pub(super) item: ItemId,
    pub(super) stocked: u64,
    pub(super) left: u64,
    /// As the buyers were told.
    pub(super) bought: u64,
    /// In claims that got no answer.
    pub(super) in_doubt: u64,
    pub(super) matches: bool,
}

/// As much as could be checked.
#[derive(Default)]
pub(super) struct Books {
    pub(super) items: Option<Vec<Item>>,
    pub(super) audit: Option<Audit>,
    /// Why there is no audit, or why stock was left out.
    pub(super) warnings: Vec<String>,
}

impl Books {
    pub(super) fn are_wrong(&self) -> bool {
        self.items.iter().flatten().any(|item| !item.matches)
            || self.audit.as_ref().is_some_and(|audit| audit.breach_count > 0)
    }
}

impl Sale {
    fn stocked(&self, product: u32) -> u64 {
        let (stock, items) = (self.args.stock, u64::from(self.args.items));
        stock / items + u64::from(u64::from(product) < stock % items)
    }

    pub(super) async fn stock_up(&self) -> Result<(), Failure> {
        for product in 0..self.args.items {
            self.shop.set_stock(product, self.stocked(product)).await?;
        }
        Ok(())
    }

    pub(super) async fn check(&self, books: &mut Books) -> Result<(), Failure> {
        let (told, mut items) = (self.tally().told.clone(), Vec::new());
        for (product, told) in (0..).zip(told) {
            let (stocked, left) = (self.stocked(product), self.shop.count(product).await?);
            let (item, bought, in_doubt) = (self.shop.item(product), told.bought, told.in_doubt);
            let matches = (left + bought..=left + bought + in_doubt).contains(&stocked);
            items.push(Item { item, stocked, left, bought, in_doubt, matches });
        }
        books.items = Some(items);

        match &self.auditor {
            // A clean audit of some other database would say nothing about this sale.
            Some(auditor) if self.is_seen_by(auditor).await? => {
                books.audit = Some(auditor.audit().await?);
            }
            _ => books.warnings.push(
                "There was no audit: it needs the service's database as --database-url.".to_owned(),
            ),
        }

        // Wrong books stay as they are, to be looked into.
        if !books.are_wrong()
            && let Err(failure) = self.withdraw().await
        {
            books.warnings.push(format!("The unsold stock could not be taken back: {failure}."));
        }
        Ok(())
    }

    async fn is_seen_by(&self, auditor: &Inventory) -> Result<bool, Failure> {
        Ok(!auditor.availability(self.shop.id, &[self.shop.item(0)]).await?.levels.is_empty())
    }

    /// Or each run would leave full pools of unit rows behind.
    async fn withdraw(&self) -> Result<(), Failure> {
        for product in 0..self.args.items {
            self.shop.set_stock(product, 0).await?;
        }
        Ok(())
    }
}
