//! The life of a reservation.

use std::time::Duration;

use futures_util::FutureExt;

use super::{Call, Inventory};
use crate::inventory::admission::Class;
use crate::inventory::fence::Fence;
use crate::inventory::flows::{listing, settle};
use crate::inventory::model::cart::{Line, Order};
use crate::inventory::model::error::{Error, Refusal};
use crate::inventory::model::fulfilment::Portion;
use crate::inventory::model::ids::{ItemId, ShopId};
use crate::inventory::model::key::Key;
use crate::inventory::model::listing::{Listing, Paging};
use crate::inventory::model::reservation::{Answer, Record, Reservation, State};
use crate::inventory::model::transition::{Action, Claim, Claimed, Transition};
use crate::inventory::tags;
use crate::tagging::{Isolation, Transaction};

impl Inventory {
    /// Holds all of a cart for `ttl`, or none of it. `key` becomes the reservation's name.
    ///
    /// Lines for one item are summed. A retry succeeds while the reservation is held or claimed,
    /// and is refused once it has lost its units. After [`Refusal::SoldOut`], the same key and cart
    /// get that answer for two minutes: give a new attempt a new key.
    pub async fn reserve(
        &self,
        shop: ShopId,
        key: &str,
        lines: &[Line],
        ttl: Duration,
    ) -> Result<Reservation, Error> {
        let (call, order) =
            (Call::new("reserve", Class::Ordinary), Order::new(shop, key, lines, ttl));
        self.write(call, order, |to, it| to.reserve(it)).await.map(Record::view)
    }

    /// Replaces a held reservation's cart with `lines`, or leaves it as it is. The units that it
    /// holds count towards the new cart, and its deadline stays.
    pub async fn change(
        &self,
        shop: ShopId,
        reservation: &str,
        key: &str,
        lines: &[Line],
    ) -> Result<Reservation, Error> {
        let call = Call::new("change", Class::Ordinary).mysql_only("a change of a cart");
        self.settle(call, (shop, reservation, key), Action::change(lines)).await
    }

    /// Sells a reservation's units, and gives back any that are not claimed.
    pub async fn claim(
        &self,
        shop: ShopId,
        reservation: &str,
        key: &str,
        claim: Claim,
    ) -> Result<Reservation, Error> {
        let (mut call, action) = (Call::new("claim", Class::Settle), Action::claim(claim));
        if let Ok(Action::Claim { unshipped: true, .. }) = action {
            call = call.mysql_only("an unshipped claim");
        }
        self.settle(call, (shop, reservation, key), action).await
    }

    /// [`claim`](Self::claim) in the caller's transaction, so that it commits with their order.
    ///
    /// The transaction must be on the engine's database, and must be READ COMMITTED by
    /// [`PoolOptions::isolation`](crate::tagging::PoolOptions::isolation) or
    /// [`Pool::begin_with`](crate::tagging::Pool::begin_with). Commit soon: the reservation stays
    /// locked until then, and after a late claim so does the stock. Nothing is retried here: on
    /// [`Error::Unavailable`], start the transaction again. Claim first, and write the order only if
    /// the claim was not [`replayed`](Claimed::replayed).
    ///
    /// In a cut-over it is refused until MySQL stands alone: no transaction spans two stores.
    pub async fn claim_in(
        &self,
        tx: &mut Transaction<'_>,
        shop: ShopId,
        reservation: &str,
        key: &str,
        claim: Claim,
    ) -> Result<Claimed, Error> {
        let work = async {
            let claim = Transition::new(shop, reservation, key, Action::claim(claim)?)?;
            if tx.isolation() != Some(Isolation::ReadCommitted) {
                let advice = "a claim needs a transaction that was begun as READ COMMITTED";
                return Err(Error::Invalid(advice.to_owned()));
            }
            let _in_flight = self.mysql_only("a claim in your own transaction").await?;
            // It commits after this call, so only the fence can make a cut-over wait for it.
            Fence::default().pass(tx).await?;
            let Answer { value, replayed } = settle::within(self.store(), tx, &claim).await?;
            Ok(Answer { value: Claimed { reservation: value.view(), replayed }, replayed })
        };
        self.0.admission.measure("claim", tags::CLAIM.scope(work.boxed())).await
    }

    /// Gives a reservation's units back.
    pub async fn release(
        &self,
        shop: ShopId,
        reservation: &str,
        key: &str,
    ) -> Result<Reservation, Error> {
        let call = Call::new("release", Class::Settle);
        self.settle(call, (shop, reservation, key), Ok(Action::Release)).await
    }

    /// Holds a reservation until at least `ttl` from now.
    pub async fn extend(
        &self,
        shop: ShopId,
        reservation: &str,
        key: &str,
        ttl: Duration,
    ) -> Result<Reservation, Error> {
        let call = Call::new("extend", Class::Settle);
        self.settle(call, (shop, reservation, key), Action::extend(ttl)).await
    }

    /// Takes units of an [unshipped](Claim::unshipped) claim off the shelf.
    pub async fn ship(
        &self,
        shop: ShopId,
        reservation: &str,
        key: &str,
        portion: Portion,
    ) -> Result<Reservation, Error> {
        let call = Call::new("ship", Class::Ordinary).mysql_only("a shipment");
        self.settle(call, (shop, reservation, key), Ok(Action::Ship(portion))).await
    }

    /// Puts claimed units back on sale: committed ones first, and then shipped ones. Whatever the
    /// keys, no unit comes back twice.
    pub async fn cancel(
        &self,
        shop: ShopId,
        reservation: &str,
        key: &str,
        portion: Portion,
    ) -> Result<Reservation, Error> {
        let call = Call::new("cancel", Class::Ordinary).mysql_only("a cancellation");
        self.settle(call, (shop, reservation, key), Ok(Action::Cancel(portion))).await
    }

    /// Reads a reservation from the primary, or fails with [`Refusal::NotFound`].
    pub async fn lookup(&self, shop: ShopId, reservation: &str) -> Result<Reservation, Error> {
        let work = async {
            let id = Key::of_reservation(shop, reservation)?.id;
            let record = self.backend().await?.lookup(id).await?;
            Ok(Answer { value: record.ok_or(Refusal::NotFound)?.view(), replayed: false })
        };
        self.0.admission.admit("lookup", Class::Ordinary, work).await
    }

    /// Lists an item's reservations that are in `state`: claimed and cancelled ones from the latest
    /// claim, and the others from the latest deadline.
    pub async fn list_reservations(
        &self,
        shop: ShopId,
        item: ItemId,
        state: State,
        paging: Paging,
    ) -> Result<Listing<Reservation>, Error> {
        self.list("list_reservations", ((shop, item), state, paging), |tx, it| {
            listing::reservations(tx, it.0, it.1, &it.2).boxed()
        })
        .await
    }

    async fn settle(
        &self,
        call: Call,
        (shop, reservation, key): (ShopId, &str, &str),
        action: Result<Action, Error>,
    ) -> Result<Reservation, Error> {
        let change = action.and_then(|action| Transition::new(shop, reservation, key, action));
        self.write(call, change, |to, it| to.settle(it)).await.map(Record::view)
    }
}
