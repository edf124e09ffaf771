//! Why a step did not succeed, in the same terms from the library, the service and the database.

use std::fmt;
use std::time::Duration;

use crate::inventory::{Error, Refusal};

pub(super) enum Failure {
    SoldOut,
    Expired,
    /// Nothing changed, and a retry would not help.
    Rejected(String),
    /// Nothing changed, and a retry may help.
    Busy(String),
    /// A write may have taken effect.
    Unknown(String),
}

impl Failure {
    /// For an error before COMMIT was sent.
    pub(super) fn rolled_back(self) -> Self {
        match self {
            Self::Unknown(cause) => Self::Busy(cause),
            other => other,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(Refusal::SoldOut(_)) => Self::SoldOut,
            Error::Refused(Refusal::Expired) => Self::Expired,
            Error::Refused(_) | Error::Invalid(_) | Error::KeyReused => {
                Self::Rejected(error.to_string())
            }
            Error::Overloaded => Self::Busy(error.to_string()),
            _ => Self::Unknown(error.to_string()),
        }
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Error::from(error).into()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SoldOut => "sold out",
            Self::Expired => "the reservation has expired",
            Self::Rejected(cause) | Self::Busy(cause) | Self::Unknown(cause) => cause,
        })
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let late = |_| Failure::Unknown(format!("no answer in {}", humantime::format_duration(limit)));
    tokio::time::timeout(limit, work).await.map_err(late)?
}
