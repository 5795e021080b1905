//! A server in a process of its own, and what it holds of the machine.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;

/// The unit of the times in `/proc/PID/stat`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub(crate) struct Host {
    child: Child,
    pub(crate) address: SocketAddr,
    log: PathBuf,
    /// From the start of the process until it was ready.
    pub(crate) startup: Duration,
}

impl Host {
    /// `toolcell serve` with `config`, once every plugin has loaded.
    pub(crate) fn toolcell(toolcell: &Path, directory: &Path, config: &str) -> Result<Self> {
        Self::toolcell_with_env(toolcell, directory, config, &[])
    }

    /// The second start, since the first one compiles.
    pub(crate) fn restarted(toolcell: &Path, directory: &Path, config: &str) -> Result<Self> {
        drop(Self::toolcell(toolcell, directory, config)?);
        Self::toolcell(toolcell, directory, config)
    }

    pub(crate) fn toolcell_with_env(
        toolcell: &Path,
        directory: &Path,
        config: &str,
        env: &[(&str, &str)],
    ) -> Result<Self> {
        fs::write(directory.join("toolcell.toml"), config)?;
        let mut command = Command::new(toolcell);
        // Tracing is on only where a benchmark asks for it, and never goes to the user's own collector.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OTEL_"))
        {
            command.env_remove(name);
        }
        command.envs(env.iter().copied()).args(["serve", "--listen"]);
        let started = Instant::now();
        let mut host = Self::start(directory, &mut command)?;
        while !host.log()?.contains(" ready ") {
            host.pause()?;
        }
        host.startup = started.elapsed();
        if host.log()?.contains("not loaded") { Err(host.log()?.into()) } else { Ok(host) }
    }

    /// Adds an address to `command`, and waits until it listens there. Its log goes to a file, as in service.
    pub(crate) fn start(directory: &Path, command: &mut Command) -> Result<Self> {
        Self::start_with(directory, command, |address| vec![address.to_string()])
    }

    /// Like `start`, for a program that takes its address as `arguments` spells it.
    pub(crate) fn start_with(
        directory: &Path,
        command: &mut Command,
        arguments: fn(SocketAddr) -> Vec<String>,
    ) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let log = directory.join(format!("{}.log", address.port()));
        command
            .args(arguments(address))
            .current_dir(directory)
            .env_remove("TOOLCELL_LOG")
            .stdin(Stdio::null());
        let child = command.stdout(Stdio::null()).stderr(File::create(&log)?).spawn()?;
        let mut host = Self { child, address, log, startup: Duration::ZERO };
        while TcpStream::connect(address).is_err() {
            host.pause()?;
        }
        Ok(host)
    }

    fn pause(&mut self) -> Result<()> {
        std::thread::sleep(Duration::from_millis(2));
        if self.child.try_wait()?.is_some() { Err(self.log()?.into()) } else { Ok(()) }
    }

    pub(crate) fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// A number from `/proc/PID/status`.
    pub(crate) fn status(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.split_whitespace().next());
        Ok(value.ok_or("no such field")?.parse()?)
    }

    /// In millions of bytes. `VmRSS` is what is resident now, and `VmHWM` the most that has been.
    pub(crate) fn megabytes(&self, field: &str) -> Result<f64> {
        Ok(self.status(field)? * 1024.0 / 1e6)
    }

    /// The user and the kernel time of all its threads so far, those that have ended included.
    pub(crate) fn cpu_time(&self) -> Result<[Duration; 2]> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        // The second field is the program's name in brackets, which may hold spaces.
        let (_, after_name) = stat.rsplit_once(") ").ok_or("no program name")?;
        let field = |number: usize| -> Result<u32> {
            Ok(after_name.split(' ').nth(number - 3).ok_or("no such field")?.parse()?)
        };
        Ok([CLOCK_TICK * field(14)?, CLOCK_TICK * field(15)?])
    }

    pub(crate) fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
