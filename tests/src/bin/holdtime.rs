//! The `holdtime` binary, for the tests to run.

fn main() -> std::process::ExitCode {
    holdtime::main()
}
