//! Links between the pages.

use crate::pages::{Page, root};

/// As GitHub makes them.
fn anchors(page: &Page) -> Vec<String> {
    let headings = page.prose.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    headings.map(anchor).collect()
}

fn broken(page: &Page) -> Vec<String> {
    let leads_somewhere = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
        path.exists() && (anchor.is_empty() || anchors(&Page::read(path)).contains(&anchor.into()))
    };
    let links = page.links().into_iter();
    links.filter(|link| !link.contains("://") && !leads_somewhere(link)).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut found = Vec::new();
    for page in Page::all() {
        found.extend(broken(&page).iter().map(|link| format!("{}: {link}", page.path.display())));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let text =
        "[a](docs/model.md#pins) [b](docs/model.md#pin) ![c](none.png) [`d`](#none) `[e](x)`";
    let page = Page::new(text.into(), root().join("README.md"));
    assert_eq!(broken(&page), ["docs/model.md#pin", "none.png", "#none"]);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = Page::read("README.md");
    let index = readme.text.split_once("\n## Documentation").unwrap().1.split("\n## ").next();
    let listed = Page::new(index.unwrap().into(), readme.path).links();
    for page in Page::all().iter().filter(|page| page.path.starts_with(root().join("docs"))) {
        let name = page.path.strip_prefix(root()).unwrap().display().to_string();
        assert!(listed.contains(&name), "{name}");
    }
}
