//! Asks running sidecars who holds connections.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Feed, chains};
use crate::error::Error;
use crate::remote::{self, Sidecar, TOP_ROUTE};
use crate::render::top::Top;
use crate::token::Token;

const PATIENCE: Duration = Duration::from_secs(5);
/// A warning that more sidecars have is shown once.
const MOST_REPEATED: usize = 2;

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
        let (mut top, mut warnings, mut failures) = (Top::blank(), Vec::new(), Vec::new());
        for (sidecar, answer) in self.0.iter().zip(remote::ask_all(&self.0, ask)) {
            match answer {
                Ok(answer) => {
                    let name = format!("beside {}", sidecar.name());
                    let said = answer.warnings.iter().chain(&answer.gone);
                    warnings.extend(said.map(|text| (name.clone(), text.clone())));
                    top.add(&name, answer);
                }
                Err(error) => {
                    top.unanswered.push(sidecar.base.clone());
                    failures.push(error);
                }
            }
        }
        top.warnings = [remote::explain(failures), once_each(&warnings)].concat();
        if top.unanswered.len() == self.0.len() {
            return Err(Error::Usage(top.warnings.join("\n")));
        }
        top.blockers = chains::joined(&top.blockers, &top.holds);
        top.rank();
        Ok(top)
    }
}

/// Takes each warning with its sidecar's name. Those that differ only in their figures are alike.
fn once_each(warnings: &[(String, String)]) -> Vec<String> {
    let mut alike = BTreeMap::<String, Vec<_>>::new();
    for warning in warnings {
        let words =
            warning.1.split(' ').filter(|word| !word.contains(|it: char| it.is_ascii_digit()));
        alike.entry(words.collect()).or_default().push(warning);
    }
    let shown = |all: Vec<&(String, String)>| match &all[..] {
        [(name, text), more @ ..] if all.len() > MOST_REPEATED => {
            vec![format!("{name}, and the like beside {} more: {text}", more.len())]
        }
        _ => all.iter().map(|(name, text)| format!("{name}: {text}")).collect(),
    };
    alike.into_values().flat_map(shown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_that_many_sidecars_have_is_shown_once() {
        let lag = |n| (format!("beside p{n}"), format!("This is {n}.5s behind."));
        let warnings: Vec<_> =
            (1..=100).map(lag).chain([("beside p7".into(), "Gone.".into())]).collect();
        assert_eq!(
            once_each(&warnings),
            ["beside p7: Gone.", "beside p1, and the like beside 99 more: This is 1.5s behind."]
        );
    }
}
