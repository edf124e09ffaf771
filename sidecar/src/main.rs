//! The `holdtime` binary.

fn main() -> std::process::ExitCode {
    holdtime::main()
}
