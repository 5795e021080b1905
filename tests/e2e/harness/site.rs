use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::Server;

const APART: [&str; 3] = ["code", "mcp", "openapi"];

/// Every guest, compiled once for all tests.
static WARM_CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
    let state = Path::new(env!("CARGO_TARGET_TMPDIR")).join("warm-state");
    let mut config = format!("state = {state:?}\n");
    for name in toolcell_test_guests::NAMES {
        config += &format!("[plugins.{name}]\nsource = '${{GUESTS}}/{name}.wasm'\n");
    }
    for name in toolcell_builtins::ALL.iter().map(|builtin| builtin.name).filter(|name| !APART.contains(name))
    {
        config += &format!("[plugins.{name}]\nsource = 'builtin:{name}'\n");
    }
    Site::cold(&config).run(&["tools"]).expect(0);
    state.join("compiled")
});

/// `builtin:code` is apart, since it takes long to compile and `make quick` may have no Python to build it with.
static WARM_CODE: LazyLock<PathBuf> = LazyLock::new(|| {
    let state = Path::new(env!("CARGO_TARGET_TMPDIR")).join("warm-code");
    Site::cold(&format!("state = {state:?}\n[plugins.code]\nsource = 'builtin:code'"))
        .run(&["tools"])
        .expect(0);
    state.join("compiled")
});

/// The bridges are apart too, since without a server they compile and then do not load.
static WARM_BRIDGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let state = Path::new(env!("CARGO_TARGET_TMPDIR")).join("warm-bridges");
    let tables = "plugins.mcp.source = 'builtin:mcp'\nplugins.openapi.source = 'builtin:openapi'";
    Site::cold(&format!("state = {state:?}\n{tables}")).run(&["tools"]).expect(1);
    state.join("compiled")
});

/// The bytes of a test guest.
pub(crate) fn guest(name: &str) -> Vec<u8> {
    fs::read(format!("{}/{name}.wasm", toolcell_test_guests::DIRECTORY)).unwrap()
}

/// A temporary directory with a `toolcell.toml` and an empty `data/`. `${GUESTS}` holds the guests.
pub(crate) struct Site {
    dir: TempDir,
    env: Vec<(String, String)>,
}

pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub(crate) fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

impl Site {
    /// With the guests and built-ins already compiled. The files are hard links: do not write to them.
    pub(crate) fn new(config: &str) -> Self {
        let site = Self::cold(config);
        site.link(&WARM_CACHE);
        if config.contains("builtin:code") {
            site.warm_code();
        }
        site
    }

    /// For a site whose config gains `builtin:code` later.
    pub(crate) fn warm_code(&self) {
        self.link(&WARM_CODE);
    }

    /// For a site that uses `builtin:mcp` or `builtin:openapi`.
    pub(crate) fn with_bridges(self) -> Self {
        self.link(&WARM_BRIDGES);
        self
    }

    fn link(&self, cache: &Path) {
        let compiled = self.path(".toolcell/compiled");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&compiled).unwrap();
        for entry in fs::read_dir(cache).unwrap().flatten() {
            if !compiled.join(entry.file_name()).exists() {
                fs::hard_link(entry.path(), compiled.join(entry.file_name())).unwrap();
            }
        }
    }

    /// With nothing compiled yet.
    pub(crate) fn cold(config: &str) -> Self {
        let site = Self { dir: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), env: Vec::new() };
        site.write("toolcell.toml", config);
        fs::create_dir(site.path("data")).unwrap();
        site
    }

    /// Sets a variable for the host.
    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
    }

    /// Replaces a file in one step, so that a program which watches it never reads half of it.
    pub(crate) fn replace(&self, relative: &str, content: impl AsRef<[u8]>) {
        self.write(".draft", content);
        fs::rename(self.path(".draft"), self.path(relative)).unwrap();
    }

    pub(crate) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Puts a suggested line into the last table of the config, in place of any line with its key.
    pub(crate) fn paste(&self, line: &str) {
        let key = format!("{} =", line.split(' ').next().unwrap());
        let config = self.read("toolcell.toml");
        let (earlier, table) = config.split_at(config.rfind("[plugins.").unwrap());
        let kept: Vec<_> = table.lines().filter(|old| !old.trim_start().starts_with(&key)).collect();
        self.write("toolcell.toml", format!("{earlier}{}\n{line}\n", kept.join("\n")));
    }

    /// The binary, to be run here with nothing of this process's environment.
    pub(crate) fn command(&self) -> Command {
        self.command_for(env!("CARGO_BIN_EXE_toolcell"))
    }

    /// Like [`Site::command`], after a shell command such as `ulimit -n 256`.
    pub(crate) fn command_after(&self, setup: &str) -> Command {
        let mut command = self.command_for("/bin/sh");
        command.args(["-c", &format!("{setup} && exec \"$@\""), "sh", env!("CARGO_BIN_EXE_toolcell")]);
        command
    }

    fn command_for(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env_clear().stdin(Stdio::null());
        command
            .env("HOME", self.dir.path())
            .env("GUESTS", toolcell_test_guests::DIRECTORY)
            .envs(self.env.clone());
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(self.command().args(arguments))
    }

    pub(crate) fn serve(&self) -> Server<'_> {
        Server::start(self, self.command())
    }
}
