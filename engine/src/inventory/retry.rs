//! Which failures are worth another attempt, and how many.

use std::time::Duration;

use super::Error;
use crate::last_time::LastTime;
use crate::tagging::{Damage, error_number};
use crate::telemetry::{self, LOG_PAUSE};

const MAX_ATTEMPTS: u32 = 6;
const DUPLICATE_KEY: u16 = 1062;
const FIRST_PAUSE: Duration = Duration::from_millis(8);

/// Every write looks its key up first, so an attempt whose COMMIT went unanswered is safe to
/// repeat.
pub(crate) async fn retry<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut pause = FIRST_PAUSE;
    for _ in 1..MAX_ATTEMPTS {
        match attempt().await {
            Err(Error::Unavailable(error) | Error::Database(error)) if is_retryable(&error) => {
                note(&error);
            }
            result => return result,
        }
        tokio::time::sleep(pause.mul_f64(fastrand::f64())).await;
        pause *= 3;
    }
    attempt().await
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Configuration(cause) => {
                Self::Invalid(format!("bad database URL: {cause}"))
            }
            sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => Self::Unavailable(error),
            // The caller's own duplicate may come this way, and no retry would mend it.
            _ if is_retryable(&error) && !is_duplicate(&error) => Self::Unavailable(error),
            _ => Self::Database(error),
        }
    }
}

pub(super) fn note(error: &sqlx::Error) {
    let cause = cause(error).unwrap_or("other");
    static LOGGED: LastTime = LastTime::never();
    if LOGGED.first_in(LOG_PAUSE) {
        tracing::warn!(cause, %error, "trying again");
    }
    telemetry::retry(cause);
}

pub(super) fn is_retryable(error: &sqlx::Error) -> bool {
    cause(error).is_some()
}

pub(super) fn is_duplicate(error: &sqlx::Error) -> bool {
    error_number(error) == Some(DUPLICATE_KEY)
}

fn cause(error: &sqlx::Error) -> Option<&'static str> {
    match error_number(error) {
        Some(number) => cause_of_number(number),
        None => (Damage::of(error) == Damage::Connection).then_some("connection"),
    }
}

fn cause_of_number(number: u16) -> Option<&'static str> {
    match (number, Damage::of_number(number)) {
        // The same key committed elsewhere a moment ago, and the next attempt replays it.
        (DUPLICATE_KEY, _) => Some("duplicate_key"),
        (1205, _) => Some("lock_wait"),
        (_, Damage::Transaction) => Some("deadlock"),
        // 1317 is a killed statement, and what a server that shuts down may say.
        (1317, _) | (_, Damage::Connection) => Some("connection"),
        (_, Damage::Statement) => None,
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use super::*;

    fn reset() -> sqlx::Error {
        sqlx::Error::Io(ErrorKind::ConnectionReset.into())
    }

    #[test]
    fn retries_conflicts_and_lost_connections_alone() {
        for number in [1062, 1205, 1213, 1290, 1317, 2013, 9001] {
            assert!(cause_of_number(number).is_some(), "{number}");
        }
        // Access denied, bad syntax, a missing table, a missing privilege, a full disk.
        for number in [1045, 1064, 1146, 1142, 1114] {
            assert_eq!(cause_of_number(number), None, "{number}");
        }
        assert!(is_retryable(&reset()));
        assert!(!is_retryable(&sqlx::Error::PoolTimedOut));
        assert!(!is_retryable(&sqlx::Error::RowNotFound));
    }

    #[tokio::test(start_paused = true)]
    async fn gives_up_in_the_end() {
        let mut attempts = 0;
        let result: Result<(), _> = retry(|| {
            attempts += 1;
            async { Err(reset().into()) }
        })
        .await;
        assert!(matches!(result, Err(Error::Unavailable(_))));
        assert_eq!(attempts, MAX_ATTEMPTS);
    }
}
