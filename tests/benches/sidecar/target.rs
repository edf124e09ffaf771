//! A figure, and the most that it should be.

pub struct Target {
    pub what: &'static str,
    /// `None` for want of a peer.
    pub figure: Option<f64>,
    pub most: f64,
}

pub fn at_most(what: &'static str, figure: impl Into<Option<f64>>, most: f64) -> Target {
    Target { what, figure: figure.into(), most }
}

pub fn print(targets: &[Target]) {
    println!("\n{:<58} {:>8} {:>8}", "target", "measured", "at most");
    for &Target { what, figure, most } in targets {
        let verdict = |figure| if figure <= most { "met" } else { "MISSED" };
        match figure {
            Some(figure) => println!("{what:<58} {figure:>8.2} {most:>8}  {}", verdict(figure)),
            None => println!("{what:<58} {:>8} {most:>8}  not measured", "-"),
        }
    }
}
