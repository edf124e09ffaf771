//! The page of commands, from each one's `--help`.

use std::collections::BTreeMap;

use super::{code_list, one_line, sentences, table};
use crate::commands::{Help, PROGRAMS};

/// An argument or an option.
#[derive(Clone, PartialEq)]
struct Entry {
    /// Such as `--pool-size <N>`.
    usage: String,
    help: String,
    /// Each possible value that has a line of its own, as `value: meaning` or `value`.
    values: Vec<String>,
}

impl Entry {
    /// `None` for an argument.
    fn flag(&self) -> Option<&str> {
        self.usage.split(' ').find(|word| word.starts_with("--"))
    }

    /// What clap adds in brackets, such as `[default: 1s]`.
    fn note(&self, name: &str) -> Option<&str> {
        let rest = self.help.split_once(&format!("[{name}: "))?.1;
        Some(rest.split(']').next()?.trim_end_matches('='))
    }

    fn row(&self) -> [String; 3] {
        let listed = self.note("possible values").map(|values| code_list(values.split(", ")));
        let listed = listed.map(|it| format!("One of {it}")).unwrap_or_default();
        let variable = self.note("env").map(|it| format!("Variable: `{it}`")).unwrap_or_default();
        let help = sentences([self.help.split('[').next().unwrap(), &listed, &variable]);
        let values = self.values.iter().map(|value| match value.split_once(':') {
            Some((value, meaning)) => format!("`{value}`:{meaning}"),
            None => code_list([&**value]),
        });
        let lines: Vec<_> = [help].into_iter().filter(|it| !it.is_empty()).chain(values).collect();
        let default = self.note("default").unwrap_or_default();
        [code_list([&*self.usage]), default.into(), lines.join("<br>")]
    }
}

/// clap indents an entry by two or six spaces, and its help by more.
fn entries(help: &Help) -> Vec<Entry> {
    let mut entries = Vec::<Entry>::new();
    let mut is_listing = false;
    for line in help.text.lines().filter(|line| !line.trim().is_empty()) {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if indent == 0 {
            is_listing = false;
        } else if indent <= 6 && text.starts_with(['-', '<']) || indent == 2 && is_optional(text) {
            let (usage, help) = text.split_once("  ").unwrap_or((text, ""));
            entries.push(Entry { usage: usage.into(), help: one_line(help), values: Vec::new() });
            is_listing = true;
        } else if let Some(entry) = entries.last_mut().filter(|_| is_listing) {
            match text.strip_prefix("- ").filter(|_| entry.help.ends_with("Possible values:")) {
                Some(value) => entry.values.push(value.into()),
                None => entry.help = one_line(&format!("{} {text}", entry.help)),
            }
        }
        if line.starts_with("Example") {
            break;
        }
    }
    entries.retain(|entry| !matches!(entry.flag(), Some("--help" | "--version")));
    entries.iter_mut().for_each(|entry| entry.help = entry.help.replace("Possible values:", ""));
    entries
}

/// Such as `[PATH]...`.
fn is_optional(text: &str) -> bool {
    text.strip_prefix('[').is_some_and(|name| name.starts_with(char::is_uppercase))
}

/// For each flag, its most usual form, if several commands have that.
fn shared(all: &[Entry]) -> BTreeMap<&str, &Entry> {
    let uses = |entry: &Entry| all.iter().filter(|it| *it == entry).count();
    let mut options: Vec<_> = all.iter().filter(|it| uses(it) > 1).collect();
    options.sort_by_key(|it| uses(it));
    options.into_iter().filter_map(|it| Some((it.flag()?, it))).collect()
}

/// The paragraphs of prose: what the command does, and the notes around its examples.
fn prose(help: &Help) -> String {
    let paragraphs = help.text.split("\n\n").filter(|paragraph| {
        let is_list = paragraph.lines().any(|line| line.starts_with(' ') || line.ends_with(':'));
        !is_list && !paragraph.starts_with("Usage: ")
    });
    sentences(paragraphs).replace('*', "\\*")
}

fn section(help: &Help, shared: &BTreeMap<&str, &Entry>, program: &str) -> String {
    let usage = help.text.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap();
    let mut text = format!("\n### {}\n\n`{usage}`\n\n{}\n", help.name, prose(help));
    let entries = entries(help);
    let flags: Vec<_> = entries.iter().filter_map(Entry::flag).collect();
    assert_eq!(flags, help.options(), "{}", help.name);

    let (common, own): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| shared.values().any(|it| it == entry));
    if !own.is_empty() {
        text += &options(own);
    }
    if !common.is_empty() {
        let flags = code_list(common.into_iter().filter_map(Entry::flag));
        text += &format!("\n[Shared options](#shared-options-of-{program}): {flags}.\n");
    }
    text
}

fn options<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    table(["option", "default", "meaning"], entries.into_iter().map(Entry::row))
}

pub fn page() -> String {
    let mut page = String::from("# Commands\n\n`--help` has the same text, with examples.\n");
    for program in PROGRAMS {
        let mut commands = Help::all(program);
        page += &format!("\n## {program}\n\n{}\n", prose(&commands[0]));
        commands.retain(|help| !help.text.contains("\nCommands:\n"));
        let all: Vec<_> = commands.iter().flat_map(entries).collect();
        let shared = shared(&all);
        page.extend(commands.iter().map(|help| section(help, &shared, program)));
        page += &format!("\n### Shared options of {program}\n{}", options(shared.into_values()));
    }
    page
}
