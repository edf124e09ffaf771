//! Times, for people to read.

pub(super) fn time(seconds: Option<f64>) -> String {
    match seconds {
        None => "-".to_owned(),
        Some(seconds @ ..0.009_95) => format!("{:.1}ms", seconds * 1e3),
        Some(seconds @ ..0.999_5) => format!("{:.0}ms", seconds * 1e3),
        Some(seconds @ ..9.995) => format!("{seconds:.2}s"),
        Some(seconds) => format!("{seconds:.1}s"),
    }
}
