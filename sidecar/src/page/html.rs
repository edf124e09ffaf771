//! Puts the page's files together.

use crate::render::text::safe_json;

macro_rules! files {
    ($folder:literal, $extension:literal: $($name:ident)*) => {
        &[$(include_str!(concat!("../../page/", $folder, "/", stringify!($name), $extension))),*]
    };
}

const SKELETON: &str = include_str!("../../page/page.html");
const STYLES: &[&str] =
    files!("styles", ".css": theme layout toolbar parts tables chart panels holds drawer);
/// Each comes after those that it imports. They become one module, so no two may declare one name.
const SCRIPTS: &[&str] = files!("scripts", ".js":
    text numbers dom patch view range archive feed frame names colours parts theme clipboard
    search quality toolbar plot chart readout pointer aim holds blockers now
    headline ranking reservations pools chains findings budgets timeline drawer status layout main
);

/// The page with this JSON in it.
pub(super) fn html(data: &str) -> String {
    // In JSON a `<` can only be inside a string, and only a `<` could end the element.
    let data = safe_json(data).replace('<', "\\u003c");
    let script: String = SCRIPTS.iter().copied().map(after_imports).collect();
    let html =
        SKELETON.replacen("/*STYLE*/", &STYLES.concat(), 1).replacen("/*SCRIPT*/", &script, 1);
    html.replacen("/*DATA*/", &data, 1)
}

fn after_imports(script: &str) -> &str {
    script.rsplit_once(".js\";").map_or(script, |(_, rest)| rest)
}
