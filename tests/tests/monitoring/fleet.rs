//! One Prometheus over four sidecars and three engines.

use crate::coverage::{self, Needs};
use crate::engines::Engines;
use crate::prometheus::{Prometheus, STEP, now, sleep_until};
use crate::sales::{self, Sales};
use crate::troubles::{self, Troubles};

pub async fn the_panels_show_the_truth_and_each_fault_has_its_alert() {
    let (engines, sales, mut troubles) =
        (Engines::start().await, Sales::start(), Troubles::start().await);
    let sidecars = [sales.targets(), troubles.targets()].concat();
    let prometheus = Prometheus::start(&sidecars, &engines.targets()).await;

    let start = now() + STEP;
    // On a task of its own, so that nothing here makes its records late.
    let playing = tokio::spawn(sales.play(start));
    let selling = async {
        engines.sell(&prometheus, start).await;
        engines.fail(&prometheus).await;
    };
    let alerting = async {
        sleep_until(start + sales::PEAK).await;
        sales::check_the_alerts(&prometheus).await;
    };
    tokio::join!(selling, alerting, troubles.happen(&prometheus, start));
    let _sales = playing.await.unwrap();

    sales::check_the_stacks(&prometheus, start).await;
    sales::check_the_shape(&prometheus, start).await;
    sales::check_the_ranking(&prometheus, start).await;
    sales::check_the_comparison(&prometheus, start).await;
    troubles::check_the_panels(&prometheus, start).await;
    let ends = [now(), start + sales::PEAK, start + 20];
    coverage::of_panels(&prometheus, Needs::NoProxy, start, &ends).await;
    coverage::of_rules(&prometheus, Needs::NoProxy).await;
}
