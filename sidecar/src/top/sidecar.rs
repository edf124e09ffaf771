//! Asks running sidecars who holds connections.

use std::time::Duration;

use super::Feed;
use crate::error::Error;
use crate::remote::{self, Sidecar, TOP_ROUTE};
use crate::render::top::Top;
use crate::token::Token;

const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Sidecars(Vec<Sidecar>);

impl Sidecars {
    pub fn new(urls: &[String], token: Option<&Token>) -> Result<Self, Error> {
        remote::sidecars(urls, token, PATIENCE).map(Self)
    }
}

impl Feed for Sidecars {
    fn describe(&self) -> String {
        match &self.0[..] {
            [only] => only.base.clone(),
            all => format!("{} sidecars", all.len()),
        }
    }

    /// All at once. It fails only if none answers.
    fn look(&mut self) -> Result<Top, Error> {
        let ask = |it: &Sidecar| {
            serde_json::from_slice(&it.get(TOP_ROUTE)?).map_err(|_| it.is_no_sidecar())
        };
        if let [only] = &self.0[..] {
            return ask(only);
        }
        let mut top = Top::blank();
        for (sidecar, answer) in self.0.iter().zip(remote::ask_all(&self.0, ask)) {
            match answer {
                Ok(answer) => top.add(&format!("beside {}", sidecar.name()), answer),
                Err(error) => {
                    top.unanswered.push(sidecar.base.clone());
                    top.warnings.push(error.to_string());
                }
            }
        }
        if top.unanswered.len() == self.0.len() {
            return Err(Error::Usage(top.warnings.join("\n")));
        }
        top.rank();
        Ok(top)
    }
}
