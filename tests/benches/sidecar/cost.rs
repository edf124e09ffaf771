//! What one command costs, by the kernel's account of it.

use std::process::{Command, Stdio};

use wait4::Wait4;

/// A child's peak RSS is never below its parent's. So a fresh copy of this program, with this first
/// argument, starts the command.
pub const GO_BETWEEN: &str = "go-between";

#[derive(Clone, Copy)]
pub struct Cost {
    /// User and system time, of all threads.
    pub seconds: f64,
    pub peak_mib: f64,
}

/// With what it printed.
pub fn of(command: &[String]) -> (Cost, String) {
    let mut outer = crate::rig::sidecar::without_options(std::env::current_exe().unwrap());
    let output = outer.arg(GO_BETWEEN).args(command).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?}");
    let output = String::from_utf8_lossy(&output.stdout);
    let (printed, last_line) = output.rsplit_once('\n').unwrap();
    let (seconds, peak_mib) = serde_json::from_str(last_line).unwrap();
    (Cost { seconds, peak_mib }, printed.into())
}

pub fn go_between(command: &[String]) {
    let used = Command::new(&command[0]).args(&command[1..]).spawn().unwrap().wait4().unwrap();
    assert!(used.status.success(), "{}", used.status);
    let seconds = (used.rusage.utime + used.rusage.stime).as_secs_f64();
    print!("\n[{seconds}, {}]", used.rusage.maxrss as f64 / f64::from(1 << 20));
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
