//! What each request does to a reservation that exists.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use super::allocate::Allocation;
use super::cart::{self, Line, add_quantity, check_line_count, checked_ttl_ms};
use super::error::{Error, Refusal, Shortage};
use super::fulfilment::Portion;
use super::ids::{ItemId, RowId, ShopId};
use super::key::Key;
use super::request::Request;
use super::reservation::{Outcome, Record, Reservation, State, deadline};

/// How much of a reservation to claim.
///
/// If the reservation has expired or was revoked, the units come from the free stock at the cart's
/// locations. If there are too few, the refusal is `Expired` or `Revoked`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Claim {
    part: Option<Vec<(ItemId, u32)>>,
    from_free_stock: bool,
    unshipped: bool,
}

impl Claim {
    /// Everything that was reserved.
    pub fn all() -> Self {
        Self { part: None, from_free_stock: false, unshipped: false }
    }

    /// These quantities, from the most preferred locations. All other units are given back.
    pub fn only(quantities: impl IntoIterator<Item = (ItemId, u32)>) -> Self {
        Self { part: Some(quantities.into_iter().collect()), ..Self::all() }
    }

    /// Takes free stock for a released reservation too. If there is too little, the refusal is
    /// `SoldOut`, however the reservation ended.
    pub fn or_from_free_stock(self) -> Self {
        Self { from_free_stock: true, ..self }
    }

    /// Leaves the units on hand, as committed, until they are shipped.
    pub fn unshipped(self) -> Self {
        Self { unshipped: true, ..self }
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
    Claim { part: Option<BTreeMap<ItemId, u32>>, from_free_stock: bool, unshipped: bool },
    Release,
    Extend { ttl_ms: u64 },
    Change { lines: Vec<Line> },
    Ship(Portion),
    Cancel(Portion),
}

impl Action {
    pub(crate) fn claim(Claim { part, from_free_stock, unshipped }: Claim) -> Result<Self, Error> {
        let sum = |lines: Vec<(ItemId, u32)>| {
            check_line_count(lines.len())?;
            let mut sums = BTreeMap::new();
            for (item, quantity) in lines {
                let sum = sums.entry(item).or_default();
                *sum = add_quantity(item, *sum, quantity)?;
            }
            Ok::<_, Error>(sums)
        };
        Ok(Self::Claim { part: part.map(sum).transpose()?, from_free_stock, unshipped })
    }

    pub(crate) fn extend(ttl: Duration) -> Result<Self, Error> {
        Ok(Self::Extend { ttl_ms: checked_ttl_ms(ttl)? })
    }

    pub(crate) fn change(lines: &[Line]) -> Result<Self, Error> {
        Ok(Self::Change { lines: cart::merge(lines)? })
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
    /// Units must first be found for these lines, and given to [`Transition::with_units`].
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
            // `from_free_stock` is left out: it cannot change the result of a claim that took effect.
            Action::Claim { part, unshipped, .. } => {
                for (item, quantity) in part.iter().flatten() {
                    let _ = write!(content, ":{item}={quantity}");
                }
                content += if *unshipped { ":unshipped" } else { "" };
                "claim"
            }
            Action::Release => "release",
            Action::Extend { ttl_ms } => {
                let _ = write!(content, ":{ttl_ms}");
                "extend"
            }
            Action::Change { lines } => {
                content += &cart::text_of(lines);
                "change"
            }
            Action::Ship(portion) => {
                content += &portion.text()?;
                "ship"
            }
            Action::Cancel(portion) => {
                content += &portion.text()?;
                "cancel"
            }
        };
        let key = Key::new(kind, shop, key)?;
        Ok(Self { shop, reservation, key, fingerprint: RowId::hash(&content), action })
    }

    pub(crate) fn request(&self) -> Request {
        Request { shop: self.shop, fingerprint: self.fingerprint, result: None }
    }

    /// The answer to a request whose key was used before. Like a reserve, a change or an extension
    /// succeeds only while the units are the buyer's.
    pub(crate) fn replayed(&self, record: &Record, earlier: &Request) -> Outcome {
        let answer = record.replayed(earlier.fingerprint == self.fingerprint)?;
        match (&self.action, record.lost()) {
            (Action::Change { .. } | Action::Extend { .. }, Some(refusal)) => Err(refusal.into()),
            _ => Ok(answer),
        }
    }

    pub(crate) fn decide(&self, record: &Record) -> Result<Decision, Error> {
        let mut next = record.clone();
        match (&self.action, record.state_now().refusal()) {
            (Action::Claim { from_free_stock, unshipped, .. }, _) => {
                match record.state {
                    State::Claimed | State::Cancelled => Err(Refusal::AlreadyClaimed)?,
                    State::Released if !from_free_stock => Err(Refusal::AlreadyReleased)?,
                    // An overdue hold still counts against stock, so the claim can have its units.
                    State::Held => {}
                    _ => return Ok(Decision::NeedsStock(self.lines(record)?)),
                }
                next.state = State::Claimed;
                for Line { item, mut quantity, .. } in self.lines(record)? {
                    for part in next.allocations.iter_mut().filter(|part| part.item == item) {
                        claim(part, quantity, *unshipped);
                        quantity -= part.claimed;
                    }
                }
            }
            (Action::Ship(portion), _) => portion.ship(&mut next)?,
            (Action::Cancel(portion), _) => portion.cancel(&mut next)?,
            (_, Some(refusal)) => return Err(refusal.into()),
            (Action::Release, None) => next.state = State::Released,
            (Action::Extend { ttl_ms }, None) => {
                next.expires_at = next.expires_at.max(deadline(record.now, *ttl_ms));
            }
            (Action::Change { lines }, None) => return Ok(Decision::NeedsStock(lines.clone())),
        }
        Ok(Decision::Becomes(next))
    }

    /// The lines that a claim pays for. For any other action, the whole cart.
    pub(crate) fn lines(&self, record: &Record) -> Result<Vec<Line>, Error> {
        match &self.action {
            Action::Claim { part: Some(part), .. } => claimed_lines(&record.cart.lines, part),
            _ => Ok(record.cart.lines.clone()),
        }
    }

    /// What a claim or a change makes of the reservation, given the search for its units.
    pub(crate) fn with_units(
        &self,
        record: &Record,
        found: Result<Vec<Allocation>, Vec<Shortage>>,
    ) -> Result<Record, Refusal> {
        let allocations = found.map_err(|shortages| {
            let says_why = !matches!(self.action, Action::Claim { from_free_stock: true, .. });
            record.state_now().refusal().filter(|_| says_why).unwrap_or(Refusal::SoldOut(shortages))
        })?;
        let mut next = Record { allocations, ..record.clone() };
        match &self.action {
            Action::Change { lines } => next.cart = record.cart.changed_to(lines.clone()),
            Action::Claim { unshipped, .. } => {
                next.state = State::Claimed;
                next.allocations.iter_mut().for_each(|part| claim(part, u32::MAX, *unshipped));
            }
            _ => {}
        }
        Ok(next)
    }
}

fn claim(part: &mut Allocation, at_most: u32, unshipped: bool) {
    part.claimed = part.quantity.min(at_most);
    part.committed = if unshipped { part.claimed } else { 0 };
}

fn claimed_lines(cart: &[Line], part: &BTreeMap<ItemId, u32>) -> Result<Vec<Line>, Error> {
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
            (State::Released, Refusal::AlreadyReleased),
        ] {
            let change = Action::change(&[line(1, 1, &[1])]).unwrap();
            for action in [change, Action::Release, Action::extend(MINUTE).unwrap()] {
                let decision = decide(&record(state, MINUTE), action);
                assert!(matches!(decision, Err(Error::Refused(r)) if r == refusal), "{state:?}");
            }
        }
    }

    #[test]
    fn a_late_claim_needs_stock_only_once_its_units_were_given_back() {
        let late = |state| decide(&record(state, MINUTE), claim(Claim::all()));
        assert!(matches!(late(State::Held), Ok(Decision::Becomes(_))));
        assert!(matches!(late(State::Expired), Ok(Decision::NeedsStock(_))));
        assert!(matches!(late(State::Revoked), Ok(Decision::NeedsStock(_))));
        assert!(matches!(late(State::Released), Err(Error::Refused(Refusal::AlreadyReleased))));
        let insistent = claim(Claim::all().or_from_free_stock());
        assert!(matches!(
            decide(&record(State::Released, MINUTE), insistent),
            Ok(Decision::NeedsStock(_))
        ));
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
