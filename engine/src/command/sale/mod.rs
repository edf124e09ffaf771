//! `holdtime-engine sale`: an open-loop load generator.
//!
//! Buyers arrive at random times, however many are still waiting, and reserve one or two items. Of
//! ten, eight pay, one is declined and releases, and one walks away. Cart updates and promotion
//! quotes come at the same rate. The neighbours' two versions write the same rows and make the same
//! outside calls, which are sleeps.
//!
//! Each run has its own items, with ids from 2⁵² to 2⁵³, and sets their stock to 0 at the end.
//! Without `--workers` it changes no row that was there before, but buyers wait for refills.

// `drive` starts a `visit` for each arrival of the `schedule`. A visit buys from the `shop`, or
// runs one of the `wasteful` or `clean` neighbours, and adds to the `tally`. At the end the `books`
// are checked, and all of it goes into the `summary`.
mod args;
mod books;
mod clean;
mod connect;
mod drive;
mod duration;
mod failure;
mod progress;
mod remote;
mod schedule;
mod shop;
mod state;
mod summary;
mod tables;
mod tally;
mod text;
mod visit;
mod wasteful;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

pub(super) use self::args::Args;
use self::books::Books;
use self::drive::Signals;
use self::state::Sale;
use self::summary::Summary;
use super::console::{print, say};
use super::each::Format;

pub(super) async fn run(args: Args) -> Result<ExitCode, String> {
    let sale = Arc::new(Sale::connect(args).await?);
    sale.stock_up().await.map_err(|failure| format!("cannot set the stock: {failure}"))?;
    let mut signals = Signals::new().map_err(|error| format!("cannot handle signals: {error}"))?;
    let Args { rate, duration, stock, shop, .. } = sale.args;
    say(&format!(
        "The sale is open: {rate} buyers a second for {}, and {stock} units in shop {shop}.",
        humantime::format_duration(duration)
    ));
    let span = drive::run(&sale, &mut signals).await;

    let mut books = Books::default();
    let checked = tokio::select! {
        checked = sale.check(&mut books) => checked.map_err(|failure| failure.to_string()),
        () = signals.next() => Err("interrupted".to_owned()),
    };
    // Exiting rolls back whatever a silent database leaves open.
    let _ = tokio::time::timeout(Duration::from_secs(2), sale.close()).await;

    let wrong = books.are_wrong();
    let summary = Summary::of(&sale, &span, books);
    print(&match sale.args.format {
        Format::Text => summary.to_string(),
        Format::Json => format!("{:#}\n", serde_json::json!(summary)),
    })?;
    match checked {
        Err(cause) if !wrong => Err(format!("the books could not be checked: {cause}")),
        _ => Ok(ExitCode::from(u8::from(wrong))),
    }
}
