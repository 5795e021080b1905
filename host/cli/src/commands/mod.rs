//! The command line, with a module for each command. To add one, give it a variant of `Command` and an arm in `run`.

mod approvals;
mod audit;
mod call;
mod chat;
mod check;
mod console;
mod database;
mod forget;
mod inspect;
mod install;
mod mcp;
mod new;
mod serve;
mod test;
mod tools;

use std::path::PathBuf;
use std::time::Duration;

use clap::CommandFactory;

use crate::telemetry::Telemetry;
use crate::{Result, allocator, build, host, print_and_succeed};

/// A burst of calls that compute or read files starts threads, which end this long after their last work.
const IDLE_THREAD_LIFE: Duration = Duration::from_secs(2);

/// Runs an agent's tools as sandboxed WebAssembly components.
#[derive(clap::Parser)]
#[command(name = "toolcell", version, after_help = "Logs go to stderr; TOOLCELL_LOG sets their level.")]
pub(crate) struct Arguments {
    /// The config file [default: ./toolcell.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve the tools over HTTP
    Serve(serve::Serve),
    /// Serve the tools to an MCP client, over standard input and output
    Mcp(mcp::Mcp),
    /// Talk to a model that has the tools, and see each call
    Chat(chat::Chat),
    /// Call one tool and print its result
    Call(call::CallArgs),
    /// List the tools
    Tools(tools::Tools),
    /// Check the config, and show what each plugin asks for and lacks
    Check(check::Check),
    /// Show what a plugin asks for, and with consent add it to the config and pin it
    Add(Box<install::add::Add>),
    /// Show what has changed in a plugin, and with consent pin the new version
    Update(install::update::Update),
    /// Sign in to a plugin's MCP server, and store the tokens for the host
    Login(install::login::LoginArgs),
    /// Take a plugin out of the config and the lock file
    Remove {
        /// The plugin's name in the config
        name: String,
    },
    /// Sign a component, or make a key to sign with
    Sign(install::publish::Sign),
    /// Publish a component to an OCI registry
    Push(install::publish::Push),
    /// Make a folder with a new plugin: a tool, test cases and a README
    New(new::New),
    /// Build the plugin in this folder, and print the path of its component
    Build,
    /// Build the plugin in this folder, and run its test cases offline
    Test(test::Test),
    /// Run a recorded call again offline, or save it as a test case
    Replay(test::replay::Replay),
    /// Show a component's tools and needs, and what would hurt in use
    Inspect(inspect::Inspect),
    /// See the calls that wait for a person, and decide
    Approvals(approvals::ApprovalsArgs),
    /// Show or export the record of calls
    Audit(audit::AuditArgs),
    /// Erase all that the host holds of one end user, also while a host runs
    Forget(forget::Forget),
    /// Print the link to the console, with the operator's token
    Console(console::Console),
    /// Copy the SQLite database to a new file, also while a host runs
    Backup {
        /// Where to write the copy. It must not exist
        file: PathBuf,
    },
    /// Copy the SQLite database in `state` into the config's PostgreSQL `database`
    Import,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub(crate) fn run(Arguments { config: named, command }: Arguments) -> Result {
    let _telemetry = match command {
        // `toolcell test` captures the log itself, to show it with the case that it belongs to.
        Command::Test(_) | Command::Replay(_) => None,
        Command::Serve(_) | Command::Mcp(_) | Command::Chat(_) | Command::Call(_) => {
            Some(Telemetry::start(true)?)
        }
        _ => Some(Telemetry::start(false)?),
    };
    let named = named.as_deref();
    let config = || host::config(named);
    // Only the keys that locate the database are loaded, so that the config's other secrets and directories need not exist.
    let database_config = || host::config_with_only(named, &["state", "database", "ca_file"]);
    // The lines that would allow what was refused are made from the plugins' tables.
    let config_if_it_loads = || config().or_else(|_| database_config());
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_keep_alive(IDLE_THREAD_LIFE)
        .on_thread_park(allocator::return_free_memory)
        .build()?;
    runtime.spawn(allocator::keep_waking_threads());
    let outcome = runtime.block_on(async {
        match command {
            Command::Serve(serve) => serve.run(config()?).await,
            Command::Mcp(mcp) => mcp.run(config()?).await,
            Command::Chat(chat) => chat.run(config()?).await,
            Command::Call(call) => call.run(&config()?).await,
            Command::Tools(tools) => tools.run(&config()?).await,
            Command::Approvals(approvals) => approvals.run(&config_if_it_loads()?).await,
            Command::Audit(audit) => audit.run(&config_if_it_loads()?).await,
            Command::Forget(forget) => forget.run(&database_config()?).await,
            Command::Console(console) => console.run(named),
            Command::Backup { file } => database::back_up(&file, &database_config()?),
            Command::Import => database::import(&database_config()?).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "toolcell", &mut script);
                print_and_succeed(String::from_utf8_lossy(&script))
            }
            Command::Add(add) => add.run(named).await,
            Command::Update(update) => update.run(named).await,
            Command::Login(login) => login.run(named).await,
            Command::Remove { name } => install::remove::run(&name, named),
            Command::Sign(sign) => sign.run(),
            Command::Push(push) => push.run(named).await,
            Command::New(new) => new.run(),
            Command::Build => build::run(),
            Command::Test(test) => test.run().await,
            Command::Replay(replay) => replay.run(&config()?).await,
            Command::Inspect(inspect) => inspect.run(named).await,
            Command::Check(check) => check.run(&config()?).await,
        }
    });
    // A name lookup that a guest abandoned must not hold up the exit.
    runtime.shutdown_background();
    outcome.or_else(install::report_failure)
}
