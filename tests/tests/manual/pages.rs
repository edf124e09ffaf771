//! The repository's Markdown files.

use std::fs;
use std::path::{Path, PathBuf};

pub struct Page {
    pub path: PathBuf,
    /// All but the fenced blocks.
    pub prose: String,
    /// The blocks of shell commands.
    pub shell: String,
    pub text: String,
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().canonicalize().unwrap()
}

impl Page {
    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = root().join(path);
        Self::new(fs::read_to_string(&path).unwrap(), path)
    }

    pub fn new(text: String, path: PathBuf) -> Self {
        let (mut prose, mut shell, mut language) = (String::new(), String::new(), None);
        for line in text.lines() {
            match (line.trim_start().strip_prefix("```"), language) {
                (Some(name), None) => language = Some(name),
                (Some(_), Some(_)) => language = None,
                (None, None) => prose.extend([line, "\n"]),
                (None, Some("sh")) => shell.extend([line, "\n"]),
                (None, Some(_)) => {}
            }
        }
        Self { path, prose, shell, text }
    }

    pub fn all() -> Vec<Self> {
        let (mut pages, mut folders) = (Vec::new(), vec![root()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with('.') || ["target", "node_modules"].contains(&&*name) {
                    continue;
                }
                if entry.file_type().unwrap().is_dir() {
                    folders.push(entry.path());
                } else if name.ends_with(".md") {
                    pages.push(Self::read(entry.path()));
                }
            }
        }
        pages
    }

    /// The targets of its links and images, as written.
    pub fn links(&self) -> Vec<String> {
        let outside_code: String = self.prose.split('`').step_by(2).collect();
        let targets = outside_code.split("](").skip(1);
        targets.map(|rest| rest.split(')').next().unwrap().into()).collect()
    }
}
