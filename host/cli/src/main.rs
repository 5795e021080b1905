//! The `toolcell` command.

mod approvals;
mod arguments;
mod audit;
mod build;
mod call;
mod chat;
mod check;
mod host;
mod inspect;
mod mcp;
mod new;
mod serve;
mod stop;
mod test;
mod tools;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use toolcell_runtime::{COMPILE_COMMAND, compile_main, visible};
use tracing::level_filters::LevelFilter;

use crate::arguments::{Arguments, Command};

/// Bad usage or config. A tool error or a failed check is an exit code instead.
type Result<T = ExitCode> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    if words.next().as_deref() == Some(COMPILE_COMMAND) {
        return compile_main(words);
    }
    run(Arguments::parse()).unwrap_or_else(|error| {
        _ = writeln!(std::io::stderr(), "error: {}", visible(&error.to_string()));
        ExitCode::from(2)
    })
}

fn run(arguments: Arguments) -> Result {
    // `test` shows the log with the case that it belongs to.
    if !matches!(arguments.command, Command::Test(_)) {
        start_logging()?;
    }
    let config = || host::config(arguments.config.as_deref());
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match arguments.command {
            Command::Serve(serve) => serve.run(config()?).await,
            Command::Mcp(mcp) => mcp.run(config()?).await,
            Command::Chat(chat) => chat.run(config()?).await,
            Command::Call(call) => call.run(&config()?).await,
            Command::Tools(tools) => tools.run(&config()?).await,
            Command::Approvals(approvals) => approvals.run(&config()?).await,
            Command::Audit(audit) => audit.run(&config()?).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "toolcell", &mut script);
                print(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
            }
            Command::New(new) => new.run(),
            Command::Build => build::run(),
            Command::Test(test) => test.run().await,
            Command::Inspect(inspect) => inspect.run(arguments.config.as_deref()).await,
            Command::Check(check) => check.run(&config()?).await,
        }
    });
    // A name lookup that a guest abandoned must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn start_logging() -> Result<()> {
    let level = std::env::var("TOOLCELL_LOG").ok().filter(|level| !level.is_empty());
    let level = level.map_or(Ok(LevelFilter::INFO), |level| level.parse());
    let level = level.map_err(|_| "TOOLCELL_LOG must be off, error, warn, info or debug")?;
    // Only our own events: a library's could quote a request, secret and all.
    let ours = tracing_subscriber::filter::Targets::new().with_target("toolcell", level);
    let is_coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let log = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    let log = log.with_ansi(is_coloured).with_target(false).finish();
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::layer::SubscriberExt::with(log, ours))?)
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
fn print(text: impl std::fmt::Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
