//! The command line.

use std::path::PathBuf;

use crate::approvals::Approvals;
use crate::audit::Audit;
use crate::call::Call;
use crate::chat::Chat;
use crate::check::Check;
use crate::console::Console;
use crate::database::Backup;
use crate::inspect::Inspect;
use crate::install::Install;
use crate::mcp::Mcp;
use crate::new::New;
use crate::serve::Serve;
use crate::test::Test;
use crate::tools::Tools;

/// Runs an agent's tools as sandboxed WebAssembly components.
#[derive(clap::Parser)]
#[command(name = "toolcell", version, after_help = "Logs go to stderr; TOOLCELL_LOG sets their level.")]
pub(crate) struct Arguments {
    /// The config file [default: ./toolcell.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Serve the tools over HTTP
    Serve(Serve),
    /// Serve the tools to an MCP client, over standard input and output
    Mcp(Mcp),
    /// Talk to a model that has the tools, and see each call
    Chat(Chat),
    /// Call one tool and print its result
    Call(Call),
    /// List the tools
    Tools(Tools),
    /// Check the config, and show what each plugin asks for and lacks
    Check(Check),
    #[command(flatten)]
    Install(Install),
    /// Make a folder with a new plugin: a tool, test cases and a README
    New(New),
    /// Build the plugin in this folder, and print the path of its component
    Build,
    /// Build the plugin in this folder, and run its test cases offline
    Test(Test),
    /// Show a component's tools and needs, and what would hurt in use
    Inspect(Inspect),
    /// See the calls that wait for a person, and decide
    Approvals(Approvals),
    /// Show or export the record of calls
    Audit(Audit),
    /// Print the link to the console, with the operator's token
    Console(Console),
    /// Copy the SQLite database to a new file, also while a host runs
    Backup(Backup),
    /// Copy the SQLite database in `state` into the config's PostgreSQL `database`
    Import,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}
