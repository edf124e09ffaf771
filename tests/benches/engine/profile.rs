//! Where MySQL's CPU time went, by its own account. Keeping that account slows every statement.

use crate::rig::Database;
use crate::setting;

const DIGESTS: &str = "performance_schema.events_statements_summary_by_digest";

pub async fn start(db: &Database) {
    if setting("PROFILE", 0) > 0 {
        db.run(&format!(
            "UPDATE performance_schema.setup_consumers SET enabled = 'YES' \
             WHERE name = 'events_statements_cpu'; TRUNCATE {DIGESTS}"
        ))
        .await;
    }
}

pub async fn print(db: &Database, reservations: u64) {
    if setting("PROFILE", 0) == 0 {
        return;
    }
    println!("  The engine: CPU µs and elapsed µs for each reservation, and statements for 1,000");
    let select = format!(
        "SELECT SUM(sum_cpu_time) / 1e6 AS cpu, SUM(sum_timer_wait) / 1e6, SUM(count_star) * 1000, \
         CONCAT_WS(' ', REGEXP_SUBSTR(digest_text, '[A-Z]+'), \
         REGEXP_SUBSTR(digest_text, 'reserv[a-z]+_(?!id|key)[a-z]+')) AS kind \
         FROM {DIGESTS} WHERE schema_name = DATABASE() GROUP BY kind ORDER BY cpu DESC LIMIT 20"
    );
    for row in db.rows(&select).await {
        let [cpu, elapsed, count] =
            [0, 1, 2].map(|at| row[at].parse::<f64>().unwrap() / reservations as f64);
        println!("  {cpu:8.1} {elapsed:8.1} {count:8.1}  {}", row[3]);
    }
}
