//! The `toolcell` command.

mod approvals;
mod arguments;
mod audit;
mod build;
mod call;
mod chat;
mod check;
mod console;
mod database;
mod host;
mod inspect;
mod install;
mod mcp;
mod new;
mod serve;
mod stop;
mod telemetry;
mod test;
mod tools;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use toolcell_runtime::{COMPILE_COMMAND, compile_main};

use crate::arguments::{Arguments, Command};
use crate::telemetry::Telemetry;

/// Bad usage or config. A tool error or a failed check is an exit code instead.
type Result<T = ExitCode> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    if words.next().as_deref() == Some(COMPILE_COMMAND) {
        return compile_main(words);
    }
    run(Arguments::parse()).unwrap_or_else(|error| {
        telemetry::report(&error.to_string());
        ExitCode::from(2)
    })
}

fn run(arguments: Arguments) -> Result {
    let _telemetry = match arguments.command {
        // It shows the log with the case that it belongs to.
        Command::Test(_) => None,
        Command::Serve(_) | Command::Mcp(_) | Command::Chat(_) | Command::Call(_) => {
            Some(Telemetry::start(true)?)
        }
        _ => Some(Telemetry::start(false)?),
    };
    let config = || host::config(arguments.config.as_deref());
    let database_config = || host::database_config(arguments.config.as_deref());
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match arguments.command {
            Command::Serve(serve) => serve.run(config()?).await,
            Command::Mcp(mcp) => mcp.run(config()?).await,
            Command::Chat(chat) => chat.run(config()?).await,
            Command::Call(call) => call.run(&config()?).await,
            Command::Tools(tools) => tools.run(&config()?).await,
            Command::Approvals(approvals) => approvals.run(&database_config()?).await,
            Command::Audit(audit) => audit.run(&database_config()?).await,
            Command::Console(console) => console.run(arguments.config.as_deref()),
            Command::Backup(backup) => backup.run(&database_config()?),
            Command::Import => database::import(&database_config()?).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "toolcell", &mut script);
                print(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
            }
            Command::Install(install) => install.run(arguments.config.as_deref()).await,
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

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
fn print(text: impl std::fmt::Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
