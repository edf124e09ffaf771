//! What claim, release and extend do to a reservation.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use super::cart::{Line, add_quantity, check_line_count, checked_ttl_ms};
use super::ids::{ItemId, Key, RowId, ShopId};
use super::request::Request;
use super::reservation::{Record, Reservation, State, deadline};
use crate::inventory::{Error, Refusal};

/// How much of a reservation to claim.
#[derive(Clone, Debug)]
#[must_use]
pub struct Claim {
    part: Option<Vec<(ItemId, u32)>>,
    late: bool,
}

impl Claim {
    /// Everything that was reserved.
    pub fn all() -> Self {
        Self { part: None, late: false }
    }

    /// These quantities, from the most preferred locations. All other units are given back.
    pub fn only(quantities: impl IntoIterator<Item = (ItemId, u32)>) -> Self {
        Self { part: Some(quantities.into_iter().collect()), late: false }
    }

    /// If the reservation expired or was revoked, takes the units from the free stock at the
    /// cart's locations. For a payment that lands late.
    pub fn or_from_free_stock(self) -> Self {
        Self { late: true, ..self }
    }
}

/// A claim in the caller's transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claimed {
    /// The reservation, as it is once the transaction commits.
    pub reservation: Reservation,
    /// An earlier transaction made this claim and committed, and so did the rest of its work.
    pub replayed: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Claim { part: Option<BTreeMap<ItemId, u32>>, late: bool },
    Release,
    Extend { ttl_ms: u64 },
}

impl Action {
    pub(crate) fn claim(Claim { part, late }: Claim) -> Result<Self, Error> {
        let Some(lines) = part else { return Ok(Self::Claim { part: None, late }) };
        check_line_count(lines.len())?;
        let mut sums = BTreeMap::new();
        for (item, quantity) in lines {
            let sum = sums.entry(item).or_default();
            *sum = add_quantity(item, *sum, quantity)?;
        }
        Ok(Self::Claim { part: Some(sums), late })
    }

    pub(crate) fn extend(ttl: Duration) -> Result<Self, Error> {
        Ok(Self::Extend { ttl_ms: checked_ttl_ms(ttl)? })
    }
}

/// A checked request to change a reservation.
#[derive(Clone, Debug)]
pub(crate) struct Transition {
    pub(crate) shop: ShopId,
    pub(crate) reservation: RowId,
    pub(crate) key: Key,
    /// Of the content. It is stored, so the text behind it must never change.
    pub(crate) fingerprint: RowId,
    pub(crate) action: Action,
}

#[derive(Debug)]
pub(crate) enum Decision {
    Becomes(Record),
    /// A late claim: these lines must first be found in free stock.
    NeedsStock(Vec<Line>),
}

impl Transition {
    pub(crate) fn new(
        shop: ShopId,
        reservation: &str,
        key: &str,
        action: Action,
    ) -> Result<Self, Error> {
        let reservation = Key::of_reservation(shop, reservation)?.id;
        let mut content = reservation.hex();
        let kind = match &action {
            // `late` is left out: it cannot change the result of a claim that took effect.
            Action::Claim { part, .. } => {
                for (item, quantity) in part.iter().flatten() {
                    let _ = write!(content, ":{item}={quantity}");
                }
                "claim"
            }
            Action::Release => "release",
            Action::Extend { ttl_ms } => {
                let _ = write!(content, ":{ttl_ms}");
                "extend"
            }
        };
        let key = Key::new(kind, shop, key)?;
        Ok(Self { shop, reservation, key, fingerprint: RowId::hash(&content), action })
    }

    pub(crate) fn request(&self) -> Request {
        Request { shop: self.shop, fingerprint: self.fingerprint, result: None }
    }

    pub(crate) fn decide(&self, record: &Record) -> Result<Decision, Error> {
        let late = matches!(self.action, Action::Claim { late: true, .. });
        match record.state {
            State::Claimed => return Err(Refusal::AlreadyClaimed.into()),
            State::Released => return Err(Refusal::AlreadyReleased.into()),
            State::Expired if !late => return Err(Refusal::Expired.into()),
            State::Revoked if !late => return Err(Refusal::Revoked.into()),
            // An overdue hold still counts against stock, so a late claim can have its units.
            State::Held if record.is_overdue() && !late => return Err(Refusal::Expired.into()),
            State::Held | State::Expired | State::Revoked => {}
        }
        let mut next = record.clone();
        match &self.action {
            Action::Release => next.state = State::Released,
            Action::Extend { ttl_ms } => {
                next.expires_at = next.expires_at.max(deadline(record.now, *ttl_ms));
            }
            Action::Claim { part, .. } => {
                let lines = claimed_lines(&record.cart.lines, part.as_ref())?;
                if record.state != State::Held {
                    return Ok(Decision::NeedsStock(lines));
                }
                next.state = State::Claimed;
                for Line { item, mut quantity, .. } in lines {
                    for part in next.allocations.iter_mut().filter(|part| part.item == item) {
                        part.claimed = part.quantity.min(quantity);
                        quantity -= part.claimed;
                    }
                }
            }
        }
        Ok(Decision::Becomes(next))
    }
}

fn claimed_lines(cart: &[Line], part: Option<&BTreeMap<ItemId, u32>>) -> Result<Vec<Line>, Error> {
    let Some(part) = part else { return Ok(cart.to_vec()) };
    let cut_down = |(&item, &quantity): (&ItemId, &u32)| {
        let line = cart.iter().find(|line| line.item == item);
        let reserved = line.map_or(0, |line| line.quantity);
        let line = line.filter(|_| quantity <= reserved).ok_or_else(|| {
            Error::Invalid(format!("item {item}: cannot claim {quantity} of {reserved} reserved"))
        })?;
        Ok(Line { quantity, ..line.clone() })
    };
    part.iter().map(cut_down).collect()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::super::allocate::Units;
    use super::super::cart::Order;
    use super::super::cart::tests::line;
    use super::*;

    const SHOP: ShopId = ShopId(1);
    const MINUTE: Duration = Duration::from_secs(60);

    /// Ten units of item 1, split as 6 and 4, held for a minute and seen `age` later.
    fn record(state: State, age: Duration) -> Record {
        let order = Order::new(SHOP, "r", &[line(1, 10, &[1, 2]).allow_split()], MINUTE).unwrap();
        let plan = order.places().map(|place| (place, 6)).collect::<Units>();
        let plan = plan.plan(SHOP, &order.cart.lines).unwrap();
        let record = Record::new(&order, plan, Timestamp::UNIX_EPOCH);
        Record { state, now: record.now + age, ..record }
    }

    fn decide(record: &Record, action: Action) -> Result<Decision, Error> {
        Transition::new(SHOP, "r", "k", action).unwrap().decide(record)
    }

    fn claim(claim: Claim) -> Action {
        Action::claim(claim).unwrap()
    }

    #[test]
    fn a_part_comes_from_the_preferred_locations() {
        let held = record(State::Held, Duration::ZERO);
        let action = claim(Claim::only([(ItemId(1), 5), (ItemId(1), 2)]));
        let Ok(Decision::Becomes(next)) = decide(&held, action) else { panic!() };
        assert_eq!(next.allocations.iter().map(|part| part.claimed).collect::<Vec<_>>(), [6, 1]);

        for part in [(ItemId(1), 11), (ItemId(2), 1)] {
            assert!(matches!(decide(&held, claim(Claim::only([part]))), Err(Error::Invalid(_))));
        }
    }

    #[test]
    fn an_ended_reservation_says_how_it_ended() {
        for (state, refusal) in [
            (State::Held, Refusal::Expired),
            (State::Expired, Refusal::Expired),
            (State::Revoked, Refusal::Revoked),
            (State::Claimed, Refusal::AlreadyClaimed),
            (State::Released, Refusal::AlreadyReleased),
        ] {
            for action in [claim(Claim::all()), Action::Release, Action::extend(MINUTE).unwrap()] {
                let decision = decide(&record(state, MINUTE), action);
                assert!(matches!(decision, Err(Error::Refused(r)) if r == refusal), "{state:?}");
            }
        }
    }

    #[test]
    fn a_late_claim_needs_stock_only_once_its_units_were_given_back() {
        let late = |state| decide(&record(state, MINUTE), claim(Claim::all().or_from_free_stock()));
        assert!(matches!(late(State::Held), Ok(Decision::Becomes(_))));
        assert!(matches!(late(State::Expired), Ok(Decision::NeedsStock(_))));
        assert!(matches!(late(State::Revoked), Ok(Decision::NeedsStock(_))));
        assert!(matches!(late(State::Released), Err(Error::Refused(Refusal::AlreadyReleased))));
    }

    #[test]
    fn extending_counts_from_now_and_never_shortens() {
        for (ttl, expected) in [(MINUTE, 90), (MINUTE / 60, 60)] {
            let decision = decide(&record(State::Held, MINUTE / 2), Action::extend(ttl).unwrap());
            let Ok(Decision::Becomes(next)) = decision else { panic!() };
            assert_eq!(next.expires_at.as_second(), expected);
        }
    }
}
