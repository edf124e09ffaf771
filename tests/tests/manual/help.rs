//! The help's examples and the manual's, against the parsers.

use crate::commands::{Help, PROGRAMS, command};
use crate::pages::Page;

/// The words of each line that runs one of the programs, up to a pipe, a redirection, a comment or
/// the optional part of a synopsis.
fn invocations(script: &str) -> Vec<Vec<String>> {
    let of_line = |line: &str| {
        let words = line.split_whitespace().skip_while(|word| *word == "$");
        let words = words.take_while(|word| !word.starts_with(['#', '|', '>', '<', '&', ';', '[']));
        let mut words: Vec<String> = words.map(|it| it.trim_matches(['\'', '"']).into()).collect();
        if line.trim_start().starts_with("cargo run -p ") {
            words.retain(|word| !["cargo", "run", "-p", "--"].contains(&&**word));
        }
        PROGRAMS.contains(&&**words.first()?).then_some(words)
    };
    script.replace("\\\n", " ").lines().filter_map(of_line).collect()
}

/// What the parser has against a command, an option or a value. `--help` keeps it from running.
fn objection(words: &[String]) -> Option<String> {
    let output = command(words).arg("--help").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    (!output.status.success()).then(|| format!("{}: {message}", words.join(" ")))
}

#[test]
fn every_command_gives_an_example_of_itself_that_parses() {
    for Help { name, text } in Help::of_both() {
        let examples = invocations(text.split_once("\nExample").expect(&name).1);
        assert!(examples.iter().any(|words| words.join(" ").starts_with(&name)), "{name}");
        examples.iter().for_each(|words| assert_eq!(objection(words), None));
    }
}

#[test]
fn every_command_line_in_the_manual_parses() {
    let lines: Vec<_> = Page::all().iter().flat_map(|page| invocations(&page.shell)).collect();
    assert!(lines.len() > 30, "{lines:?}");
    let objections: Vec<_> = lines.iter().filter_map(|words| objection(words)).collect();
    assert!(objections.is_empty(), "{objections:#?}");
}

#[test]
fn a_wrong_command_option_or_value_is_noticed() {
    let script = "holdtime reprot x\n$ holdtime report x \\\n  --pool 3 | head\n\
                  cargo run -p holdtime-engine -- audit --format yaml  # a comment";
    assert_eq!(invocations(script).iter().filter_map(|words| objection(words)).count(), 3);
}
