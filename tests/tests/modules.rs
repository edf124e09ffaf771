//! No crate has a circle among its modules, at any depth.
//!
//! Two modules that are side by side form a circle if each uses something of the other, itself or
//! through its own submodules. A module may use what its parent defines. Test code is left out.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const CRATES: [&str; 4] = ["engine", "sidecar", "sidecar/core", "sidecar/log"];

type Name = Vec<String>;
/// Each module with the paths that its code names, from the crate's root.
type Modules = BTreeMap<Name, Vec<Name>>;

/// Identifiers, `::` and single marks, without comments and the tests at the end of the file.
fn tokens(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    // A whole module that is offered under a second name is not thereby used.
    let is_alias = |line: &&str| {
        line.strip_prefix("pub use crate::")
            .is_some_and(|name| name.trim_end_matches(';').chars().all(char::is_lowercase))
    };
    let code: String = code
        .lines()
        .filter(|line| !is_alias(line))
        .flat_map(|line| [line.split("//").next().unwrap(), " "])
        .collect();
    let spaced =
        code.replace("::", " \0 ").replace(['{'], " { ").replace('}', " } ").replace(',', " , ");
    let is_word = |c: char| c.is_alphanumeric() || "_\0{},".contains(c);
    spaced
        .split(|c| !is_word(c))
        .filter(|it| !it.is_empty())
        .map(|it| it.replace('\0', "::"))
        .collect()
}

/// Reads one path, or a tree of them, that goes on from `prefix`.
fn read_tree(tokens: &[String], at: &mut usize, mut prefix: Name, found: &mut Vec<Name>) {
    while let Some(token) = tokens.get(*at) {
        *at += 1;
        match token.as_str() {
            "{" => {
                while tokens.get(*at).is_some_and(|next| next != "}") {
                    read_tree(tokens, at, prefix.clone(), found);
                    *at += tokens[*at..].iter().take_while(|it| *it != "," && *it != "}").count();
                    *at += usize::from(tokens.get(*at).is_some_and(|next| next == ","));
                }
                *at += 1;
                return;
            }
            "crate" => prefix.clear(),
            "super" => _ = prefix.pop(),
            "self" => {}
            name => prefix.push(name.into()),
        }
        if tokens.get(*at).is_none_or(|next| next != "::") {
            break;
        }
        *at += 1;
    }
    found.push(prefix);
}

fn paths(source: &str, module: &Name) -> Vec<Name> {
    let (tokens, mut at, mut found) = (tokens(source), 0, Vec::new());
    while let [first, second, ..] = &tokens[at.min(tokens.len())..] {
        // A `use` may name a submodule with nothing before it.
        let is_path = ["crate", "super", "self"].contains(&first.as_str())
            || (at > 0 && tokens[at - 1] == "use");
        if is_path && second == "::" {
            read_tree(&tokens, &mut at, module.clone(), &mut found);
        } else {
            at += 1;
        }
    }
    found
}

fn read_modules(folder: &Path, module: &Name, modules: &mut Modules) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let name = if ["mod", "lib"].contains(&stem) {
            module.clone()
        } else {
            [&module[..], &[stem.into()]].concat()
        };
        if stem == "tests" || stem == "main" {
            continue;
        } else if path.is_dir() {
            read_modules(&path, &name, modules);
        } else if path.extension().is_some_and(|it| it == "rs") {
            modules.insert(name.clone(), paths(&fs::read_to_string(&path).unwrap(), &name));
        }
    }
}

/// The module that defines what `path` names, also if a parent of that module passes it on.
fn owner(path: &[String], modules: &Modules) -> Name {
    let length = (0..=path.len()).rfind(|&length| modules.contains_key(&path[..length])).unwrap();
    let (module, item) = (&path[..length], path.get(length));
    let is_source = |used: &&Name| {
        used.len() > length + 1 && used.last() == item && modules.contains_key(&used[..=length])
    };
    match modules[module].iter().filter(|used| used.starts_with(module)).find(is_source) {
        Some(source) => owner(source, modules),
        None => module.into(),
    }
}

/// The uses that are part of some circle, each as "a -> b" with a file that has it.
fn circles(modules: &Modules) -> BTreeSet<String> {
    let mut uses = BTreeMap::<(Name, Name), &Name>::new();
    for (user, paths) in modules {
        for used in paths.iter().map(|path| owner(path, modules)) {
            let shared = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
            if user.len() > shared && used.len() > shared {
                uses.insert((user[..=shared].into(), used[..=shared].into()), user);
            }
        }
    }
    let reaches = |from: &Name, goal: &Name| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(module) = next.pop() {
            next.extend(uses.keys().filter(|(a, b)| a == module && seen.insert(b)).map(|(_, b)| b));
        }
        seen.contains(goal)
    };
    let in_circles = uses.iter().filter(|((user, used), _)| reaches(used, user));
    in_circles
        .map(|((user, used), file)| {
            format!("{} -> {} (in {})", user.join("::"), used.join("::"), file.join("/"))
        })
        .collect()
}

#[test]
fn no_crate_has_a_circle() {
    let mut found = BTreeMap::new();
    for name in CRATES {
        let mut modules = Modules::new();
        read_modules(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"),
            &Name::new(),
            &mut modules,
        );
        assert!(modules.len() > 5, "{name}");
        found.extend(
            Some(circles(&modules))
                .filter(|circles| !circles.is_empty())
                .map(|circles| (name, circles)),
        );
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_through_a_parents_use_and_through_a_submodule() {
    let module = |name: &str, source: &str| {
        let name: Name = name.split_terminator('/').map(String::from).collect();
        (name.clone(), paths(source, &name))
    };
    let mut modules = Modules::from([
        module("", "pub use a::{Other, Thing};"),
        module("a", "fn f() { crate::b::c::g() }"),
        module("b", "// use crate::a;"),
        module("b/c", "use super::Own;"),
    ]);
    assert_eq!(circles(&modules), BTreeSet::new());
    modules.extend([module("b/c", "use crate::{b::Own, Thing as T};")]);
    assert_eq!(circles(&modules), ["a -> b (in a)".into(), "b -> a (in b/c)".into()].into());
}
