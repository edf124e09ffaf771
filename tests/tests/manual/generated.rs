//! Man pages and completions.

use std::fs;
use std::process::{Command, Stdio};

use crate::commands::{Help, PROGRAMS, command, printed};

#[test]
fn every_command_has_a_man_page_with_its_options_and_examples() {
    for program in PROGRAMS {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("share/man1");
        let mut man = command(&[program, "man"]);
        man.arg(&folder).env("HOLDTIME_ENGINE_DATABASE_URL", "mysql://app:hunter2@db/shop");
        assert_eq!(printed(&mut man), "");
        let all = Help::all(program);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), all.len());
        for help in all {
            let page = folder.join(format!("{}.1", help.name.replace(' ', "-")));
            let page = fs::read_to_string(page).unwrap().replace("\\-", "-");
            for part in help.options().into_iter().chain([".TH ", "Example"]) {
                assert!(page.contains(part), "{part} in {page}");
            }
            assert!(!page.contains("hunter2"), "{page}");
        }
    }
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    for program in PROGRAMS {
        let file = tempfile::NamedTempFile::new().unwrap();
        let output = command(&[program, "man"]).arg(file.path()).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{message}");
        assert!(message.contains(&format!("cannot write {}", file.path().display())), "{message}");
    }
}

/// What bash offers for the last word.
fn offers(line: &str) -> Vec<String> {
    let script = r#"
        eval "$1"
        read -ra COMP_WORDS <<<"$2"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        [[ $(complete -p "$COMP_WORDS") =~ -F\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" "$COMP_WORDS" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    let program = line.split(' ').next().unwrap();
    let completions = printed(&mut command(&[program, "completions", "bash"]));
    let offered = printed(Command::new("bash").args(["-c", script, "bash", &completions, line]));
    offered.split_whitespace().map(Into::into).collect()
}

#[test]
fn bash_completes_commands_options_and_values() {
    assert_eq!(offers("holdtime ex"), ["explain", "export"]);
    assert_eq!(offers("holdtime report --format ma"), ["markdown"]);
    assert_eq!(offers("holdtime-engine cutover k"), ["kill"]);
    assert_eq!(offers("holdtime-engine audit --format j"), ["json"]);
    for help in Help::of_both() {
        let mut offered = offers(&format!("{} --", help.name));
        offered.retain(|option| !["--help", "--version"].contains(&&**option));
        let mut options = help.options();
        options.sort_unstable();
        offered.sort_unstable();
        assert_eq!(offered, options, "{}", help.name);
    }
}

#[test]
fn the_other_shells_are_served_and_a_closed_pipe_is_no_error() {
    for program in PROGRAMS {
        for shell in ["zsh", "fish", "elvish", "powershell"] {
            let mut completions = command(&[program, "completions", shell]);
            assert!(printed(&mut completions).contains("token-file"), "{shell}");
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            printed(completions.stdout(Stdio::from(writer)));
        }
    }
}
