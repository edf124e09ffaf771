//! Requests about a reservation that exists.
//!
//! They start at the reservation's lock. One that turns out to need a stock row's lock starts again
//! from there: a change, a late claim, and a claim or a shipment where there is a shortfall.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::locked_stock::LockedStock;
use super::writes::Writes;
use crate::inventory::model::allocate::Units;
use crate::inventory::model::cart::Line;
use crate::inventory::model::error::{Error, Refusal};
use crate::inventory::model::ids::{Place, RowId};
use crate::inventory::model::request::Requests;
use crate::inventory::model::reservation::{Outcome, Record, State};
use crate::inventory::model::stock::unsigned;
use crate::inventory::model::transition::{Action, Decision, Transition};
use crate::inventory::retry::{is_duplicate, retry};
use crate::inventory::store::Store;
use crate::inventory::tables::reservations::Records;
use crate::inventory::tables::sql::{Locked, Select};
use crate::inventory::tables::{counts, requests, reservations, stock};
use crate::inventory::tags;
use crate::tagging::{Tag, Transaction};

pub(crate) enum Step {
    Done(Outcome),
    /// No row was locked: it is missing, was skipped, or has not been looked for.
    NoRow,
    /// The stock for these lines must be locked first.
    NeedsStock(Vec<Line>),
}

/// What a transaction knows of the stock.
enum Stock<'s> {
    /// These places were seen to have a shortfall.
    Unlocked(&'s BTreeSet<Place>),
    Locked(&'s mut LockedStock),
}

/// Claims that share a transaction. One that would have to wait is left to [`finish`].
pub(crate) async fn claim_together(
    store: Arc<Store>,
    claims: Vec<Arc<Transition>>,
) -> Result<Vec<Step>, Error> {
    let claims: Vec<&Transition> = claims.iter().map(|claim| &**claim).collect();
    without_stock(&store, &claims, Locked::Skip).await
}

/// Takes a request from `step` to its answer, in transactions of its own.
pub(crate) async fn finish(store: &Store, change: &Transition, mut step: Step) -> Outcome {
    if let Step::NoRow = step {
        let changes = [change];
        let steps = retry(|| without_stock(store, &changes, Locked::Wait)).await?;
        step = steps.into_iter().next().unwrap_or(Step::NoRow);
    }
    while let Step::NeedsStock(lines) = &step {
        let place = lines.iter().find_map(|line| line.places(change.shop).next());
        let attempt = retry(|| async {
            with_stock(store, store.begin(tag_of(change)).await?, change, lines).await
        });
        let next = store.lock_queue.at(place.ok_or(Refusal::NotFound)?, attempt).await?;
        step = next;
    }
    step.outcome()
}

/// A claim in the caller's transaction. A savepoint undoes half of one, should the caller commit
/// after an error.
pub(crate) async fn within(store: &Store, tx: &mut Transaction<'_>, claim: &Transition) -> Outcome {
    let mut lines = stock_needed_by(tx, claim).await?;
    loop {
        match with_stock(store, tx.begin().await?, claim, &lines).await {
            // Things changed just after that look.
            Ok(Step::NeedsStock(needed)) => lines = needed,
            Ok(step) => return step.outcome(),
            // This reservation is locked, so the key went to another one.
            Err(Error::Database(error)) if is_duplicate(&error) => return Err(Error::KeyReused),
            Err(error) => return Err(error),
        }
    }
}

/// A lock in the caller's transaction stays until they commit, and stock comes before reservations.
/// So a claim there looks first whether it may need stock: an overdue hold can be ended at any time.
async fn stock_needed_by(tx: &mut Transaction<'_>, claim: &Transition) -> Result<Vec<Line>, Error> {
    let found = reservations::read(&mut *tx, &[claim.reservation]).await?.into_values().next();
    let Some(record) = found else { return Ok(Vec::new()) };
    let short = stock::short(tx, &Vec::from_iter(record.places())).await?;
    let record =
        if record.is_overdue() { Record { state: State::Expired, ..record } } else { record };
    Ok(match decide(claim, &record, &mut Stock::Unlocked(&short)) {
        Ok(Decision::NeedsStock(lines)) => lines,
        _ => Vec::new(),
    })
}

impl Step {
    fn outcome(self) -> Outcome {
        match self {
            Self::Done(outcome) => outcome,
            Self::NoRow | Self::NeedsStock(_) => Err(Refusal::NotFound.into()),
        }
    }
}

fn tag_of(change: &Transition) -> Tag {
    match change.action {
        Action::Claim { .. } => tags::CLAIM,
        Action::Release => tags::RELEASE,
        Action::Extend { .. } => tags::EXTEND,
        Action::Change { .. } => tags::CHANGE,
        Action::Ship(_) => tags::SHIP,
        Action::Cancel(_) => tags::CANCEL,
    }
}

async fn without_stock(
    store: &Store,
    changes: &[&Transition],
    locked: Locked,
) -> Result<Vec<Step>, Error> {
    let Some(first) = changes.first() else { return Ok(Vec::new()) };
    let mut short = BTreeSet::new();
    loop {
        let tx = store.begin_unfenced(tag_of(first)).await?;
        let (mut tx, found) = tx.pass_and(lock(changes, locked)).await?;
        let (steps, writes) = apply(&mut tx, changes, found, Stock::Unlocked(&short)).await?;
        // After the holds are deleted: a count that makes a shortfall locks them all. So it either
        // waits for this transaction and counts its claims, or has committed and shows here.
        let found = stock::short(&mut tx, &writes.places_drawn_on()).await?;
        if found.is_empty() {
            tx.commit().await?;
            steps.iter().for_each(|step| note_freed(store, step));
            return Ok(steps);
        }
        tx.rollback().await?;
        short.extend(found);
    }
}

/// Locks the stock for these lines, if any, makes the change, and commits.
async fn with_stock(
    store: &Store,
    mut tx: Transaction<'_>,
    change: &Transition,
    lines: &[Line],
) -> Result<Step, Error> {
    let mut stock = None;
    if !lines.is_empty() {
        let wanted = Units::wanted_by(lines.iter().map(|line| (change.shop, line)));
        stock = Some(LockedStock::lock(&mut tx, &wanted).await?);
    }
    let none = BTreeSet::new();
    let access = stock.as_mut().map_or(Stock::Unlocked(&none), Stock::Locked);
    let found = lock(&[change], Locked::Wait).run(&mut tx).await?;
    let (mut steps, writes) = apply(&mut tx, &[change], found, access).await?;
    let (step, drawn_on) = (steps.pop().unwrap_or(Step::NoRow), writes.places_drawn_on());
    if let Some(stock) = &mut stock {
        stock.write(&mut tx).await?;
    } else if let Step::Done(Ok(answer)) = &step
        && !stock::short(&mut tx, &drawn_on).await?.is_empty()
    {
        tx.rollback().await?;
        return Ok(Step::NeedsStock(change.lines(&answer.value)?));
    }
    if let Action::Ship(_) = change.action
        && let Some(refusal) = overdrawn(&mut tx, &drawn_on, &writes).await?
    {
        tx.rollback().await?;
        return Ok(Step::Done(Err(refusal.into())));
    }
    tx.commit().await?;
    if let Some(stock) = stock {
        stock.note_committed(store);
    }
    note_freed(store, &step);
    Ok(step)
}

/// A count may have found fewer units than are committed. No more than those can be shipped.
async fn overdrawn(
    tx: &mut Transaction<'_>,
    places: &[Place],
    writes: &Writes,
) -> Result<Option<Refusal>, Error> {
    let counts = counts::at(tx, places).await?;
    let overdrawn = counts.iter().find(|(_, count)| count.on_hand < 0);
    Ok(overdrawn.map(|(&place, count)| Refusal::BelowZero {
        on_hand: unsigned(count.on_hand - writes.committed_change(place)),
    }))
}

fn lock(changes: &[&Transition], locked: Locked) -> Select<'static, (Records, bool)> {
    let ids: Vec<_> = changes.iter().map(|change| change.reservation).collect();
    reservations::lock_for(&ids, &keys_of(changes), locked)
}

fn keys_of(changes: &[&Transition]) -> Vec<RowId> {
    changes.iter().map(|change| change.key.id).collect()
}

/// Decides the changes on what [`lock`] found, and writes them.
async fn apply(
    tx: &mut Transaction<'_>,
    changes: &[&Transition],
    (mut records, any_key): (Records, bool),
    mut stock: Stock<'_>,
) -> Result<(Vec<Step>, Writes), Error> {
    // An attempt that committed during that statement has ended the hold, unless it changed it.
    let keeps_hold =
        |it: &&Transition| matches!(it.action, Action::Extend { .. } | Action::Change { .. });
    let may_be_replay = any_key
        || records.values().any(|record| record.state != State::Held)
        || changes.iter().any(keeps_hold);
    let used =
        if may_be_replay { requests::read(tx, &keys_of(changes)).await? } else { Requests::new() };

    let mut writes = Writes::default();
    let step = |change: &&Transition| {
        let Some(record) = records.remove(&change.reservation) else { return Step::NoRow };
        if let Some(earlier) = used.get(&change.key.id).or(writes.requests.get(&change.key.id)) {
            return Step::Done(change.replayed(&record, earlier));
        }
        match decide(change, &record, &mut stock) {
            Ok(Decision::NeedsStock(lines)) => Step::NeedsStock(lines),
            Ok(Decision::Becomes(next)) => {
                let outcome = next.answer();
                writes.requests.insert(change.key.id, change.request());
                writes.add(Some(record), next, &change.key.text);
                Step::Done(outcome)
            }
            Err(error) => Step::Done(Err(error)),
        }
    };
    let steps = changes.iter().map(step).collect();
    writes.send(tx).await?;
    Ok((steps, writes))
}

/// The model's decision, with units found for it if the stock is locked.
fn decide(change: &Transition, record: &Record, stock: &mut Stock<'_>) -> Result<Decision, Error> {
    let is_claim = matches!(change.action, Action::Claim { .. });
    let draws_on_stock = is_claim || matches!(change.action, Action::Ship(_));
    let lines = match (change.decide(record)?, &*stock) {
        (Decision::NeedsStock(lines), _) => lines,
        (Decision::Becomes(_), Stock::Locked(_)) if is_claim => change.lines(record)?,
        (Decision::Becomes(_), Stock::Unlocked(short))
            if draws_on_stock && record.places().any(|place| short.contains(&place)) =>
        {
            change.lines(record)?
        }
        (decision, _) => return Ok(decision),
    };
    match stock {
        Stock::Locked(stock) if stock.covers(record.shop, &lines) => {
            Ok(Decision::Becomes(change.with_units(record, stock.exchange(record, &lines))?))
        }
        _ => Ok(Decision::NeedsStock(lines)),
    }
}

fn note_freed(store: &Store, step: &Step) {
    if let Step::Done(Ok(answer)) = step
        && !answer.replayed
    {
        store.note_freed(&answer.value);
    }
}
