//! The sale's options.

use std::ops::RangeInclusive;
use std::time::Duration;

use clap::value_parser;
use serde::Serialize;

use crate::command::each::Format;

/// The size of the catalogue. The first few are the items on sale.
pub(super) const PRODUCTS: u32 = 100;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Far from real ids, and still exact in JavaScript.
const SHOP: u64 = 9_000_000_000_000_000;

const EXAMPLES: &str = "\
Each run makes up items of its own, so it changes no stock that was there before. The load is real.
The neighbours create three tables named holdtime_sale_*, which you can drop afterwards.

Examples:
  export HOLDTIME_ENGINE_DATABASE_URL=mysql://app@db/shop

  # The engine alone, with more buyers than units
  holdtime-engine sale --neighbours none --rate 200 --duration 10s --stock 500

  # The same buyers twice, before and after a clean-up of the checkout
  holdtime-engine sale --neighbours wasteful --format json > before.json
  holdtime-engine sale --neighbours clean --format json > after.json

  # Against a running `holdtime-engine serve`, with its token in HOLDTIME_ENGINE_TOKEN
  holdtime-engine sale --engine-url http://127.0.0.1:9734 --duration 10min

Exit status: 0 if the books are right, 1 if they are not, 2 if the sale could not run or be checked.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::command) struct Args {
    /// mysql://USER:PASSWORD@HOST:PORT/DATABASE. The variable keeps the password out of `ps`
    #[arg(long, value_name = "URL", env = "HOLDTIME_ENGINE_DATABASE_URL", hide_env_values = true)]
    pub(super) database_url: Option<String>,
    /// Buy from this `holdtime-engine serve`, in place of an engine in this process
    #[arg(long, value_name = "URL")]
    pub(super) engine_url: Option<String>,
    /// Run the replenisher and the sweeper too. They work on every shop in the database
    #[arg(long, conflicts_with = "engine_url")]
    pub(super) workers: bool,
    /// Buyers per second, on average
    #[arg(long, value_name = "N", default_value = "50", value_parser = rate)]
    pub(super) rate: f64,
    /// How long buyers keep arriving
    #[arg(long, value_name = "TIME", default_value = "30s")]
    #[arg(value_parser = time(Duration::from_millis(1)..=3653 * DAY))]
    pub(super) duration: Duration,
    /// The version of the cart, promotion and checkout code that shares the database
    #[arg(long, value_enum, value_name = "VERSION", default_value_t = Version::Wasteful)]
    pub(super) neighbours: Version,
    /// The same seed and rate give the same arrivals, carts and payments
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(super) seed: u64,
    /// The shop that gets the sale's items
    #[arg(long, value_name = "ID", default_value_t = SHOP)]
    pub(super) shop: u64,
    /// Units on sale, spread evenly over the items
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    #[arg(value_parser = value_parser!(u64).range(1..=1_000_000_000_000))]
    pub(super) stock: u64,
    /// Items on sale. Half of the buyers or more want the first
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(PRODUCTS)))]
    pub(super) items: u32,
    /// How long a reservation lasts
    #[arg(long, value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = time(Duration::from_millis(1)..=7 * DAY))]
    pub(super) hold: Duration,
    /// How long the payment provider takes, on average
    #[arg(long, value_name = "TIME", default_value = "250ms")]
    #[arg(value_parser = time(Duration::ZERO..=Duration::from_secs(60)))]
    pub(super) payment: Duration,
    /// The longest that one request to the engine or one neighbour takes
    #[arg(long, value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = time(Duration::from_millis(100)..=Duration::from_secs(3600)))]
    pub(super) timeout: Duration,
    /// The most connections of the neighbours to the database
    #[arg(long, value_name = "N", default_value_t = 64)]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000))]
    pub(super) connections: u32,
    /// Arrivals beyond this many at once are shed, and counted
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(super) max_in_flight: u32,
    /// The time between lines of progress on standard error
    #[arg(long, value_name = "TIME", default_value = "2s")]
    #[arg(value_parser = time(Duration::from_millis(100)..=DAY))]
    pub(super) progress: Duration,
    /// How to print the summary
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub(super) format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Version {
    Wasteful,
    Clean,
    None,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (0.01..=100_000.0).contains(rate));
    rate.ok_or("it must be a number from 0.01 to 100000")
}

fn time(range: RangeInclusive<Duration>) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
        let (least, most) = (humantime::format_duration(*range.start()), range.end().as_secs());
        let most = match most / DAY.as_secs() {
            0 => format!("{most}s"),
            days => format!("{days}d"),
        };
        range.contains(&time).then_some(time).ok_or(format!("it must be from {least} to {most}"))
    }
}
