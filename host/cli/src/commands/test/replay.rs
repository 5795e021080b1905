//! `toolcell replay`.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Error, anyhow};
use toolcell_engine::{escape_hidden, escape_line};
use toolcell_policy::{Access, Config, PluginConfig};
use toolcell_runtime::{Runtime, discovery, open_store};
use toolcell_store::{Cursor, Filter, Owner, Record};
use toolcell_testkit::{Ending, HostLog, PluginUnderTest, Recorder, Recording, replay, save, thousands};

use crate::commands::inspect::ComponentFile;
use crate::{Result, host, print, shown};

#[derive(clap::Args)]
pub(crate) struct Replay {
    /// The call's id, as in its receipt and the audit
    #[arg(value_name = "CALL_ID")]
    call: String,
    /// Also write it as a test case [default: tests/CALL_ID.toml]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    save: Option<Option<PathBuf>>,
    /// Run it on this component, in place of the config's
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
}

impl Replay {
    /// Succeeds if the call ends as it did.
    pub(crate) async fn run(self, config: &Config) -> Result {
        let host_log = HostLog::capture()?;
        let (record, table, recording) = self.find(config).await?;
        let runtime = host::without_plugins(config)?;
        let plugin = self.load(&runtime, config, table).await?;
        let whole = recording.with_settings(&Access::as_granted(table.grants.clone()));
        let is_same_code = plugin.digest() == record.digest;
        if !is_same_code {
            say(
                "The plugin has changed since the call. It gets the same input, replies and reads, and a clock that stands still.",
            );
        }
        for name in &whole.hidden {
            say(&format!(
                "The config no longer has the setting {}, so a stand-in is used.",
                shown::word(name)
            ));
        }
        host_log.take(tracing::Level::INFO);
        let (ending, verdict) = replay(&plugin, &whole, is_same_code, &host_log).await?;
        let reasons = || escape_hidden(&verdict.failures.join("\n")).into_owned();
        let ending = ending.ok_or_else(|| anyhow!("the tool did not run: {}", reasons()))?;
        verdict.log.iter().for_each(|line| say(line));
        print(describe(&ending))?;
        let is_same = report(&whole.ending, &ending, is_same_code);
        if let Some(file) = &self.save {
            let file =
                file.clone().unwrap_or_else(|| Path::new("tests").join(format!("{}.toml", record.call_id)));
            let (text, verdict) =
                save(&plugin, &recording.with_settings(&Access::default()), &record, &host_log).await?;
            write_new(&file, &text)?;
            let state = if verdict.failures.is_empty() { "passes" } else { "fails" };
            say(&format!(
                "Saved {}. The case {state} now. It holds the call's data, so read it before you share it.",
                file.display()
            ));
        }
        Ok(if is_same { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn find<'a>(&self, config: &'a Config) -> Result<(Record, &'a PluginConfig, Recording)> {
        let (store, id) = (open_store(config).await?, shown::word(&self.call));
        let filter = Filter { call_id: Some(self.call.clone()), leaves_out_input: true, ..Filter::default() };
        let record = store.records(&filter, Cursor::Before(i64::MAX), 1).await?.pop();
        let record =
            record.ok_or_else(|| anyhow!("the audit has no call {id}; `toolcell audit` lists the calls"))?;
        let table = config.plugins.iter().find(|table| table.name == record.plugin);
        let table = table.ok_or_else(|| anyhow!("{id} is of no plugin that the config has"))?;
        let owner =
            Owner { caller: record.caller.as_str().into(), user: record.user.as_deref().map(Into::into) };
        let recording = Recorder::new(store, config, table.record).read(owner, &record.call_id).await;
        let recording = recording.map_err(Error::msg)?.ok_or_else(|| match table.record {
            toolcell_policy::Record::Nothing => {
                anyhow!("{id} was not recorded; to record later calls, set `record = true` in [plugins.{}]", table.name)
            }
            _ => anyhow!(
                "{id} has no recording: its tool did not run to an end, `record` left it out, or the recording has expired"
            ),
        })?;
        Ok((record, table, recording))
    }

    async fn load<'a>(
        &self,
        runtime: &'a Runtime,
        config: &Config,
        table: &PluginConfig,
    ) -> Result<PluginUnderTest<'a>> {
        let loaded = if let Some(file) = &self.plugin {
            let ComponentFile { name, wasm } = ComponentFile::read(file, config.compile)?;
            PluginUnderTest::load(runtime, &name, wasm).await
        } else {
            match discovery::as_served(&runtime.sandbox, config, table).await {
                Ok(component) => PluginUnderTest::of(runtime, &table.name, component).await,
                Err(reason) => Err(escape_line(&reason)),
            }
        };
        loaded.map_err(|reason| anyhow!("the plugin does not load: {reason}"))
    }
}

fn describe(Ending { outcome, text, structured, .. }: &Ending) -> String {
    let error = (outcome != "ok").then(|| format!("Error ({outcome}):"));
    let parts = [
        error.as_ref(),
        Some(text).filter(|text| !text.is_empty()),
        structured.as_ref().filter(|it| *it != text),
    ];
    escape_hidden(&Vec::from_iter(parts.into_iter().flatten().map(String::as_str)).join("\n")).into_owned()
}

/// Gives whether the replay is like the call. Other code, and a call that the clock stopped, may use other fuel.
fn report(recorded: &Ending, replayed: &Ending, is_same_code: bool) -> bool {
    let [then, now] = [recorded.fuel, replayed.fuel].map(thousands);
    let has_same_output = Ending { fuel: recorded.fuel, ..replayed.clone() } == *recorded;
    match (has_same_output, then == now) {
        (true, true) => say(&format!("The same output and fuel as recorded: {now}.")),
        (true, false) => say(&format!("The same output as recorded. Fuel: {now}, and {then} as recorded.")),
        (false, _) => say(&format!(
            "Another output. Fuel: {now}. The recorded call used {then}, and gave:\n{}",
            describe(recorded)
        )),
    }
    has_same_output && (then == now || !is_same_code || recorded.outcome == "timeout")
}

fn write_new(file: &Path, text: &str) -> Result<()> {
    let folder = file.parent().map_or(Ok(()), std::fs::create_dir_all);
    let created =
        folder.and_then(|()| std::fs::File::options().write(true).create_new(true).mode(0o600).open(file));
    created
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| anyhow!("cannot write {}: {error}; give another file after --save", file.display()))
}

fn say(line: &str) {
    _ = writeln!(std::io::stderr(), "{line}");
}
