//! Takes the options of `run` and `doctor` from the environment and a TOML file too.
//!
//! The `config` crate lays the environment over the file. What it finds becomes the options'
//! defaults, so a flag goes before both, and every source has the same names and the same checks.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, Command};
use config::{Config, ConfigError, Environment, Value, ValueKind};

use super::file::read_toml;
use crate::error::Error;

pub(super) const HELP: &str = "\
Every option can also be set in the environment (--state-dir is HOLDTIME_STATE_DIR) or in the file of \
--config (state-dir = \"…\"). A flag overrides the environment, which overrides the file.";

/// They share one file.
const LAYERED: [&str; 2] = ["run", "doctor"];
const CONFIG: &str = "config";

/// `cli` with the defaults that the environment and the file have for the command that is run.
pub(super) fn with_defaults(mut cli: Command) -> Result<Command, Error> {
    // Any error comes again from the strict reading.
    let given = cli.clone().ignore_errors(true).try_get_matches().unwrap_or_default();
    let Some((name, given)) = given.subcommand().filter(|(name, _)| LAYERED.contains(name)) else {
        return Ok(cli);
    };
    let path = given.get_one::<PathBuf>(CONFIG).cloned().or(variable(CONFIG).map(Into::into));
    let in_file = |cause| Error::Config { path: path.clone().unwrap_or_default(), cause };
    let file = path.as_deref().map(read_toml).transpose()?.transpose().map_err(in_file)?;
    let file = file.unwrap_or_default();
    let options = |name| cli.find_subcommand(name).into_iter().flat_map(Command::get_arguments);
    let known = || LAYERED.into_iter().flat_map(options).filter_map(Arg::get_long);
    let is_known = |it: &str| it != CONFIG && known().any(|long| key(long) == key(it));
    if let Some(key) = file.keys().find(|key| !is_known(key)) {
        return Err(in_file(format!("there is no option \"{key}\"; see `holdtime {name} --help`")));
    }
    let layers = layers(file).map_err(|error| Error::Usage(error.to_string()))?;

    let mut defaults = Vec::new();
    for (option, long) in options(name).filter_map(|it| Some((it, it.get_long()?))) {
        let Some(value) = layers.get(&key(long)) else { continue };
        let texts = checked(option, value).map_err(|cause| match variable(long) {
            Some(_) => Error::Usage(format!("{}: {cause}", variable_name(long))),
            None => in_file(format!("{long}: {cause}")),
        });
        defaults.push((option.get_id().clone(), texts?));
    }
    for (id, texts) in defaults {
        let set = |option: Arg| {
            let has_value = option.get_action().takes_values();
            option.default_values(texts).hide_default_value(has_value)
        };
        cli = cli.mut_subcommand(name, |command| command.mut_arg(id, set));
    }
    Ok(cli)
}

/// An empty one is as good as none: templates leave many so.
pub(super) fn variable(long: &str) -> Option<OsString> {
    std::env::var_os(variable_name(long)).filter(|value| !value.is_empty())
}

fn variable_name(long: &str) -> String {
    format!("HOLDTIME_{}", key(long).to_ascii_uppercase())
}

fn key(long: &str) -> String {
    long.replace('-', "_")
}

fn layers(file: toml::Table) -> Result<config::Map<String, Value>, ConfigError> {
    let file: toml::Table = file.into_iter().map(|(name, value)| (key(&name), value)).collect();
    let environment = Environment::with_prefix("HOLDTIME").ignore_empty(true);
    let layers = Config::builder().add_source(Config::try_from(&file)?).add_source(environment);
    layers.build()?.cache.into_table()
}

/// The value as the option's arguments. They are checked here so that an error can name its source.
fn checked(option: &Arg, value: &Value) -> Result<Vec<String>, String> {
    let text = |value: &Value| value.clone().into_string().map_err(|_| "expected a string");
    let texts = match (option.get_action(), &value.kind) {
        (ArgAction::SetTrue, _) => {
            vec![value.clone().into_bool().map_err(|_| "expected true or false")?.to_string()]
        }
        (ArgAction::Append, ValueKind::Array(all)) => {
            all.iter().map(text).collect::<Result<_, _>>()?
        }
        (_, ValueKind::Array(_)) => return Err("expected one value, found a list".into()),
        // Only a variable has an origin, and it has no other way to be a list.
        (ArgAction::Append, ValueKind::String(list)) if value.origin().is_some() => {
            list.split(',').map(|item| item.trim().into()).collect()
        }
        _ => vec![text(value)?],
    };
    let alone = Arg::new("value").num_args(0..).value_delimiter(option.get_value_delimiter());
    let alone = Command::new("").arg(alone.value_parser(option.get_value_parser().clone()));
    let arguments = ["", "--"].into_iter().chain(texts.iter().map(String::as_str));
    let Err(error) = alone.try_get_matches_from(arguments) else { return Ok(texts) };
    let choices = option.get_possible_values();
    let choices: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
    Err(match std::error::Error::source(&error) {
        Some(cause) => cause.to_string(),
        None if choices.is_empty() => "expected a value".into(),
        None => format!("expected {}", choices.join(" or ")),
    })
}
