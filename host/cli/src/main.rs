//! The `toolcell` command.

mod allocator;
mod build;
mod commands;
mod host;
mod requester;
mod shown;
mod stop;
mod telemetry;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use toolcell_runtime::{COMPILE_COMMAND, compile_main};

/// The error is for bad usage or a bad config, and exits with 2. A tool's error or a failed check is `Ok(FAILURE)`.
type Result<T = ExitCode> = anyhow::Result<T>;

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    if words.next().as_deref() == Some(COMPILE_COMMAND) {
        return compile_main(words);
    }
    commands::run(commands::Arguments::parse()).unwrap_or_else(|error| {
        telemetry::report(&error.to_string());
        ExitCode::from(2)
    })
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
fn print(text: impl std::fmt::Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Ends a command with its last output.
fn print_and_succeed(text: impl std::fmt::Display) -> Result {
    print(text).map(|()| ExitCode::SUCCESS)
}
