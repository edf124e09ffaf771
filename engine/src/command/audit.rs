//! `holdtime-engine audit`.

use std::fmt::Write;
use std::process::ExitCode;

use super::database::Databases;
use super::each::{self, Finding, Format};
use crate::inventory::{Audit, Inventory};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    databases: Databases,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

pub(super) async fn run(Args { databases, format }: Args) -> Result<ExitCode, String> {
    each::run(&databases.load(None)?, databases.is_a_file(), format, |pod| async {
        let audit = Inventory::audit_at(&pod.database_url).await?;
        let (text, json) = (text(&audit), serde_json::json!(audit));
        Ok(Finding { text, json, passed: audit.breach_count == 0 })
    })
    .await
}

fn text(Audit { stock_rows, reservations, breach_count, breaches }: &Audit) -> String {
    let mut text: String = breaches.iter().map(|breach| format!("{breach}\n")).collect();
    let _ = write!(text, "Stock rows: {stock_rows}. Reservations: {reservations}. ");
    let _ = match (*breach_count, breaches.len() as u64) {
        (0, _) => writeln!(text, "No breach."),
        (all, listed) if all > listed => {
            writeln!(text, "Breaches: {all}, {listed} of them listed.")
        }
        (all, _) => writeln!(text, "Breaches: {all}."),
    };
    text
}
