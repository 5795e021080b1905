//! Turns a component into machine code, in a process that can be limited and killed.

pub(crate) mod cache;
pub(crate) mod engine;
mod functions;
mod segments;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use toolcell_policy::CompileLimits;

use self::engine::MemoryLayout;
use self::functions::Functions;
use crate::error::LoadError;

/// The first argument with which a [`Compiler`] is started.
pub const COMPILE_COMMAND: &str = "internal-compile";

const EXIT_INVALID: u8 = 3;
const EXIT_IO: u8 = 4;
const MAX_CODE_BYTES: u64 = 1 << 30;
/// Linux caches a file in pieces as large as its writes, and makes a whole piece resident when one byte of it is used.
const WRITE_BYTES: usize = 64 << 10;

/// The program that compiles, as a child process. It passes the arguments after [`COMPILE_COMMAND`] to [`compile_main`].
#[derive(Clone, Debug)]
pub struct Compiler {
    program: PathBuf,
    /// Whether it keeps each function's code for the next component. Only for a plugin's own author.
    pub reuses_functions: bool,
}

impl Compiler {
    /// Uses `program`, which is a `toolcell` of this version.
    pub fn at(program: PathBuf) -> Self {
        Self { program, reuses_functions: false }
    }

    /// Uses the running program. On Linux this works even if the program's file has since been replaced.
    pub fn this_program() -> std::io::Result<Self> {
        let own = PathBuf::from("/proc/self/exe");
        Ok(Self::at(if own.exists() { own } else { std::env::current_exe()? }))
    }

    pub(crate) async fn compile(
        &self,
        wasm: &[u8],
        layout: MemoryLayout,
        limits: CompileLimits,
        output: File,
        functions: PathBuf,
    ) -> Result<(), LoadError> {
        let mut child = tokio::process::Command::new(&self.program)
            .args([COMPILE_COMMAND, &u8::from(layout == MemoryLayout::Wide).to_string()])
            .args([limits.memory, limits.timeout.as_secs() + 1].map(|number| number.to_string()))
            .args(self.reuses_functions.then_some(functions))
            // A component that exploits the compiler must find no secret in its environment.
            .env_clear()
            // Otherwise the allocator would map a gigabyte for writing before the limit on memory is set.
            .env("MIMALLOC_ARENA_EAGER_COMMIT", "0")
            .stdin(Stdio::piped())
            .stdout(output)
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (stdin, stderr) = (child.stdin.take(), child.stderr.take());
        let finish = async {
            let mut message = Vec::new();
            if let (Some(mut stdin), Some(stderr)) = (stdin, stderr) {
                // If the child stops reading, its exit status says why.
                _ = stdin.write_all(wasm).await;
                drop(stdin);
                stderr.take(2000).read_to_end(&mut message).await?;
            }
            Ok::<_, std::io::Error>((child.wait().await?, String::from_utf8_lossy(&message).into_owned()))
        };
        let Ok(finished) = tokio::time::timeout(limits.timeout, finish).await else {
            child.kill().await?;
            return Err(LoadError::CompileTimeout(limits.timeout));
        };
        let (status, message) = finished?;
        match status.code().and_then(|code| u8::try_from(code).ok()) {
            Some(0) => Ok(()),
            Some(EXIT_INVALID) if message.contains("the component model async") => Err(LoadError::Async),
            Some(EXIT_INVALID) => Err(LoadError::Invalid(message)),
            Some(EXIT_IO) => Err(std::io::Error::other(message).into()),
            _ => Err(LoadError::CompilerDied(limits.memory)),
        }
    }
}

/// The child's `main`: it reads a component from standard input, and writes machine code to standard output.
pub fn compile_main(arguments: impl IntoIterator<Item = String>) -> ExitCode {
    let mut arguments = arguments.into_iter();
    let numbers: Vec<u64> = arguments.by_ref().take(3).filter_map(|argument| argument.parse().ok()).collect();
    let functions = arguments.next().map(PathBuf::from);
    let [is_wide, memory, seconds] = numbers[..] else { return ExitCode::from(2) };
    let layout = if is_wide == 1 { MemoryLayout::Wide } else { MemoryLayout::Narrow };
    let (code, message) = match limit_self(memory, seconds)
        .map_err(Into::into)
        .and_then(|()| compile_standard_input(layout, functions.as_deref()))
    {
        Ok(()) => return ExitCode::SUCCESS,
        Err(LoadError::Invalid(message)) => (EXIT_INVALID, message),
        Err(LoadError::Io(error)) if error.kind() != std::io::ErrorKind::OutOfMemory => {
            (EXIT_IO, error.to_string())
        }
        Err(_) => return ExitCode::FAILURE,
    };
    _ = std::io::stderr().write_all(message.as_bytes());
    ExitCode::from(code)
}

fn limit_self(memory: u64, seconds: u64) -> std::io::Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from) as u64;
    let limits = [
        #[cfg(not(target_os = "macos"))]
        (Resource::Data, memory),
        (Resource::Fsize, MAX_CODE_BYTES),
        (Resource::Core, 0),
        // The CPU limit ends the child even if its parent, which keeps the timeout, has been killed.
        (Resource::Cpu, seconds.saturating_mul(cores)),
    ];
    for (resource, limit) in limits {
        let limit = rustix::process::getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit));
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    }
    #[cfg(target_os = "macos")]
    std::thread::Builder::new().spawn(move || exit_above(memory))?;
    Ok(())
}

/// Ends the process once its resident memory has grown by `limit`, or cannot be read.
///
/// macOS needs this because its limits on data and address space do not bound what `malloc` takes.
#[cfg(target_os = "macos")]
fn exit_above(limit: u64) {
    let resident = || memory_stats::memory_stats().map(|memory| memory.physical_mem as u64);
    let most = resident().unwrap_or(0).saturating_add(limit);
    while resident().is_some_and(|now| now <= most) {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    std::process::exit(1);
}

fn compile_standard_input(layout: MemoryLayout, functions: Option<&Path>) -> Result<(), LoadError> {
    let (mut wasm, mut output) = (Vec::new(), std::io::stdout());
    std::io::stdin().read_to_end(&mut wasm)?;
    let kept = functions.map(|path| (path, Arc::new(Functions::read(path))));
    let code = engine::for_compiling(layout, kept.as_ref().map(|(_, kept)| Arc::clone(kept) as _))
        .and_then(|engine| engine.precompile_component(&wasm));
    let code = code.map_err(LoadError::invalid)?;
    segments::check(&wasm).map_err(LoadError::invalid)?;
    kept.map(|(path, kept)| kept.write(path)).transpose()?;
    code.chunks(WRITE_BYTES).try_for_each(|chunk| output.write_all(chunk))?;
    Ok(output.flush()?)
}
