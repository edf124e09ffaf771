//! Changing and reading stock.

use futures_util::FutureExt;

use super::{Call, Inventory};
use crate::inventory::admission::Class;
use crate::inventory::flows::listing;
use crate::inventory::model::cart::check_line_count;
use crate::inventory::model::error::Error;
use crate::inventory::model::ids::{Item, ItemId, LocationId, ShopId};
use crate::inventory::model::listing::{LedgerEntry, Listing, Paging};
use crate::inventory::model::request::Restock;
use crate::inventory::model::reservation::Answer;
use crate::inventory::model::stock::{
    Availability, BatchChanged, Level, StockChange, StockChanged,
};

fn class_of(changes: &[StockChange]) -> Class {
    if changes.iter().any(|change| change.force) { Class::ForcedCut } else { Class::Ordinary }
}

impl Inventory {
    /// Sets or adjusts the stock of one item at one location.
    ///
    /// A count below what is held is accepted, and shows as the level's
    /// [`shortfall`](Level::shortfall).
    pub async fn change_stock(
        &self,
        shop: ShopId,
        key: &str,
        change: StockChange,
    ) -> Result<StockChanged, Error> {
        let call = Call::new("change_stock", class_of(&[change]));
        let restock = Restock::new(shop, key, change);
        Ok(self.write(call, restock, |to, it| to.restock(it)).await?.changed)
    }

    /// Makes up to 1,000 changes in stock, all or none, each at another item or location.
    pub async fn change_stock_batch(
        &self,
        shop: ShopId,
        key: &str,
        changes: &[StockChange],
    ) -> Result<BatchChanged, Error> {
        let call = Call::new("change_stock_batch", class_of(changes)).mysql_only("a batch");
        let restock = Restock::batch(shop, key, changes);
        Ok(self.write(call, restock, |to, it| to.restock(it)).await?.into_batch())
    }

    /// Reads the stock of up to 100 items, from the replica if there is one and it answers.
    pub async fn availability(
        &self,
        shop: ShopId,
        items: &[ItemId],
    ) -> Result<Availability, Error> {
        let work = async {
            check_line_count(items.len())?;
            let items: Vec<Item> = items.iter().map(|&item| (shop, item)).collect();
            let value = self.backend().await?.availability(&items).await?;
            Ok(Answer { value, replayed: false })
        };
        self.0.admission.admit("availability", Class::Browse, work).await
    }

    /// Lists a shop's stock, by item and location.
    pub async fn list_stock(&self, shop: ShopId, paging: Paging) -> Result<Listing<Level>, Error> {
        self.list("list_stock", (shop, paging), |tx, it| listing::stock(tx, it.0, &it.1).boxed())
            .await
    }

    /// Lists the changes in an item's stock, newest first, at one location or at all.
    pub async fn list_ledger(
        &self,
        shop: ShopId,
        item: ItemId,
        location: Option<LocationId>,
        paging: Paging,
    ) -> Result<Listing<LedgerEntry>, Error> {
        let request = ((shop, item), location, paging);
        self.list("list_ledger", request, |tx, it| listing::ledger(tx, it.0, it.1, &it.2).boxed())
            .await
    }
}
