//! The time that the gateway adds, against asking its upstream directly, and the same for LiteLLM's proxy.

mod conversation;
mod format;
mod litellm;
mod timing;

use std::path::Path;

pub(super) use self::conversation::{Conversation, Route};
use self::timing::{Case, Subject, Times};
use super::{print_table_head, verdict};
use crate::host::Host;
use crate::load::block_on;
use crate::stand_ins::Upstream;
use crate::{Result, guest};

const REQUESTS: usize = 1000;
const PEER_REQUESTS: usize = 100;
/// If this environment variable is set, LiteLLM is neither installed nor measured.
const SKIP_PEER: &str = "TOOLCELL_BENCH_SKIP_LITELLM";

/// A case, and the most milliseconds that the gateway may add to it.
type Row = (Case, Option<f64>);

const SAME_API: &[Row] = &[
    (Case::OneRound, Some(0.6)),
    (Case::FirstToken, Some(0.6)),
    (Case::FurtherRound, None),
    (Case::NewBytes, None),
];
const TRANSLATED: &[Row] = &[(Case::OneRound, Some(1.0)), (Case::FirstToken, Some(1.0))];
const ROUTES: [(&str, Route, &[Row]); 3] = [
    ("Messages on Messages", Route::MessagesOnMessages, SAME_API),
    ("Messages on Chat", Route::MessagesOnChat, TRANSLATED),
    ("Responses on Messages", Route::ResponsesOnMessages, TRANSLATED),
];

pub(super) fn start(toolcell: &Path, directory: &Path, upstream: &Upstream) -> Result<Host> {
    Host::toolcell(
        toolcell,
        directory,
        &format!("{}[plugins.echo]\nsource = {:?}", upstream.config(), guest("echo")),
    )
}

pub(super) fn run(toolcell: &Path) -> Result<()> {
    let (directory, upstream) = (tempfile::tempdir()?, Upstream::start()?);
    // Each gateway has stopped before the next one starts, so that neither takes time from the other.
    let own = block_on(measure_toolcell(toolcell, &upstream))?;
    println!("The gateway with a 100 KB history, medians of {REQUESTS} requests");
    let peer = if std::env::var_os(SKIP_PEER).is_some() {
        println!("LiteLLM was skipped, since {SKIP_PEER} is set\n");
        Vec::new()
    } else {
        let (proxy, headers) = litellm::start(directory.path(), &upstream)?;
        let peer = block_on(measure_peer(proxy, &headers, &upstream))?;
        println!("LiteLLM's proxy with the same history, medians of {PEER_REQUESTS} requests\n");
        peer
    };
    print_table(&own, &peer);
    Ok(())
}

/// One entry for each row, which is empty if the host refused the row's route.
async fn measure_toolcell(toolcell: &Path, upstream: &Upstream) -> Result<Vec<Option<Times>>> {
    let mut all = Vec::new();
    for (name, route, rows) in ROUTES {
        // Two routes hold the same conversation, which one journal could not tell apart.
        let directory = tempfile::tempdir()?;
        let host = start(toolcell, directory.path(), upstream)?;
        let mut subject = match Subject::prepare(host.address, "", route).await {
            Ok(subject) => subject,
            // A build that cannot translate can still be compared on the other rows.
            Err(error) if route.client() != route.upstream() => {
                println!("{name} failed: {error}\n");
                all.extend(rows.iter().map(|_| None));
                continue;
            }
            Err(error) => return Err(error),
        };
        for &(case, _) in rows {
            all.push(Some(subject.measure(upstream.address, case, REQUESTS).await?));
        }
    }
    Ok(all)
}

/// One entry for each row, which is empty if the row needs a gateway that runs tools.
async fn measure_peer(proxy: Host, headers: &str, upstream: &Upstream) -> Result<Vec<Option<Times>>> {
    let mut all = Vec::new();
    for (_, route, rows) in ROUTES {
        let mut subject = Subject::prepare(proxy.address, headers, route).await?;
        for &(case, _) in rows {
            all.push(match case {
                Case::FurtherRound => None,
                _ => Some(subject.measure(upstream.address, case, PEER_REQUESTS).await?),
            });
        }
    }
    Ok(all)
}

fn print_table(own: &[Option<Times>], peer: &[Option<Times>]) {
    print_table_head(&[
        "Client on upstream",
        "Measure",
        "Direct",
        "Through the gateway",
        "Added",
        "Added by LiteLLM",
        "LiteLLM against the gateway",
        "Target",
    ]);
    let rows = ROUTES.into_iter().flat_map(|(name, _, rows)| rows.iter().map(move |row| (name, *row)));
    for (index, ((route, (case, target)), own)) in rows.zip(own).enumerate() {
        let measure = match case {
            Case::OneRound => "A request of one round",
            Case::FirstToken => "The first streamed token",
            Case::NewBytes => "One round, with the history's bytes unseen",
            Case::FurtherRound => "Each further round, with its tool call",
        };
        let (added, peer_added) =
            (own.map(Times::added), peer.get(index).and_then(|it| it.map(Times::added)));
        let times = [own.map(|it| it.direct), own.map(|it| it.through), added, peer_added]
            .map(|time| time.map(|time| format!("{time:.2} ms")).unwrap_or_default())
            .join(" | ");
        let ratio = added.zip(peer_added).map(|(own, peer)| format!("{:.1}×", peer / own));
        let judged = target.map(|most| verdict(&format!("≤ {most} ms"), added.is_some_and(|it| it <= most)));
        let [ratio, judged] = [ratio, judged].map(Option::unwrap_or_default);
        println!("| {route} | {measure} | {times} | {ratio} | {judged} |");
    }
    println!();
}
