//! Claim, release and extend. They start at the reservation's lock: only a late claim locks stock.

use std::sync::Arc;

use super::secure::Secured;
use super::writes::Writes;
use crate::inventory::model::allocate::Units;
use crate::inventory::model::cart::Line;
use crate::inventory::model::request::Requests;
use crate::inventory::model::reservation::{Outcome, Record, State};
use crate::inventory::model::transition::{Action, Decision, Transition};
use crate::inventory::retry::{is_duplicate, retry};
use crate::inventory::store::Store;
use crate::inventory::tables::sql::Locked;
use crate::inventory::tables::{requests, reservations};
use crate::inventory::{Error, Refusal, tags};
use crate::tagging::{Tag, Transaction};

pub(crate) enum Step {
    Done(Outcome),
    /// No row was locked: it is missing, or was skipped.
    NoRow,
    /// A late claim, whose stock must be locked first.
    NeedsStock(Vec<Line>),
}

/// Claims that share a transaction. One that would have to wait is left to [`finish_claim`].
pub(crate) async fn claim_together(
    store: Arc<Store>,
    claims: Vec<Arc<Transition>>,
) -> Result<Vec<Step>, Error> {
    let claims: Vec<&Transition> = claims.iter().map(|claim| &**claim).collect();
    let mut tx = store.begin(tags::CLAIM).await?;
    let steps = apply(&mut tx, &claims, Locked::Skip, None).await?;
    tx.commit().await?;
    steps.iter().for_each(|step| note_freed(&store, step));
    Ok(steps)
}

pub(crate) async fn finish_claim(store: &Store, claim: &Transition, mut step: Step) -> Outcome {
    if let Step::NoRow = step {
        step = in_own_transaction(store, tags::CLAIM, claim, &[]).await?;
    }
    let Step::NeedsStock(lines) = &step else { return step.outcome() };
    let place = lines.iter().find_map(|line| line.places(claim.shop).next());
    let late = in_own_transaction(store, tags::CLAIM, claim, lines);
    store.turns.at(place.ok_or(Refusal::NotFound)?, late).await?.outcome()
}

/// A release or an extension.
pub(crate) async fn alone(store: &Store, tag: Tag, change: &Transition) -> Outcome {
    in_own_transaction(store, tag, change, &[]).await?.outcome()
}

/// A claim in the caller's transaction. A savepoint undoes half of one, should the caller commit
/// after an error.
pub(crate) async fn within(store: &Store, tx: &mut Transaction<'_>, claim: &Transition) -> Outcome {
    // A lock here stays until the caller commits, and stock comes before reservations. So a late
    // claim looks first whether it may need any: an overdue hold can be ended at any moment.
    let mut lines = Vec::new();
    if let Action::Claim { late: true, .. } = claim.action
        && let Some(record) =
            reservations::read(&mut *tx, &[claim.reservation]).await?.remove(&claim.reservation)
        && let Ok(Decision::NeedsStock(needed)) =
            claim.decide(&Record { state: record.state_now(), ..record })
    {
        lines = needed;
    }
    loop {
        match attempt(store, tx.begin().await?, claim, &lines).await {
            // It ended just after that look.
            Ok(Step::NeedsStock(needed)) => lines = needed,
            Ok(step) => return step.outcome(),
            // This reservation is locked, so the key went to another one.
            Err(Error::Database(error)) if is_duplicate(&error) => return Err(Error::KeyReused),
            Err(error) => return Err(error),
        }
    }
}

impl Step {
    fn outcome(self) -> Outcome {
        match self {
            Self::Done(outcome) => outcome,
            Self::NoRow | Self::NeedsStock(_) => Err(Refusal::NotFound.into()),
        }
    }
}

async fn in_own_transaction(
    store: &Store,
    tag: Tag,
    change: &Transition,
    stock: &[Line],
) -> Result<Step, Error> {
    retry(|| async { attempt(store, store.begin(tag.clone()).await?, change, stock).await }).await
}

/// Locks the stock for these lines, if any, makes the change, and commits.
async fn attempt(
    store: &Store,
    mut tx: Transaction<'_>,
    change: &Transition,
    stock: &[Line],
) -> Result<Step, Error> {
    let mut secured = None;
    if !stock.is_empty() {
        let wanted = Units::wanted_by(stock.iter().map(|line| (change.shop, line)));
        secured = Some(Secured::lock(&mut tx, &wanted).await?);
    }
    let step = apply(&mut tx, &[change], Locked::Wait, secured.as_mut()).await?.pop();
    let step = step.unwrap_or(Step::NoRow);
    if let Some(secured) = &mut secured {
        secured.write(&mut tx).await?;
    }
    tx.commit().await?;
    if let Some(secured) = secured {
        secured.note_committed(store);
    }
    note_freed(store, &step);
    Ok(step)
}

async fn apply(
    tx: &mut Transaction<'_>,
    changes: &[&Transition],
    locked: Locked,
    mut secured: Option<&mut Secured>,
) -> Result<Vec<Step>, Error> {
    let ids: Vec<_> = changes.iter().map(|change| change.reservation).collect();
    let keys: Vec<_> = changes.iter().map(|change| change.key.id).collect();
    let (mut records, any_key) = reservations::lock_for(tx, &ids, &keys, locked).await?;
    // An attempt that committed during that statement has ended the hold, unless it extended it.
    let may_be_replay = any_key
        || records.values().any(|record| record.state != State::Held)
        || changes.iter().any(|change| matches!(change.action, Action::Extend { .. }));
    let used = if may_be_replay { requests::read(tx, &keys).await? } else { Requests::new() };

    let mut writes = Writes::default();
    let step = |change: &&Transition| {
        let Some(record) = records.remove(&change.reservation) else { return Step::NoRow };
        if let Some(earlier) = used.get(&change.key.id).or(writes.requests.get(&change.key.id)) {
            return Step::Done(record.replayed(earlier.fingerprint == change.fingerprint));
        }
        let next = match (change.decide(&record), secured.as_deref_mut()) {
            (Ok(Decision::Becomes(next)), _) => Ok(next),
            (Ok(Decision::NeedsStock(lines)), None) => return Step::NeedsStock(lines),
            (Ok(Decision::NeedsStock(lines)), Some(secured)) => {
                let taken = secured.take(record.shop, &lines);
                taken.map(|allocations| record.claimed_late(allocations)).map_err(Error::from)
            }
            (Err(error), _) => Err(error),
        };
        Step::Done(next.and_then(|next| {
            let outcome = next.answer();
            writes.requests.insert(change.key.id, change.request());
            writes.add(Some(record), next, &change.key.text);
            outcome
        }))
    };
    let steps = changes.iter().map(step).collect();
    writes.send(tx).await?;
    Ok(steps)
}

fn note_freed(store: &Store, step: &Step) {
    if let Step::Done(Ok(answer)) = step
        && !answer.replayed
    {
        store.note_freed(&answer.value);
    }
}
