//! Makes tools of a document's operations.

mod body;
mod needs;
mod operations;
mod parameters;
mod picking;
mod routes;
mod schemas;
mod security;
mod tool;

use toolcell_bridging::shorten;
use toolcell_sdk::Result;
use toolcell_sdk::discovery::{Found, Request};

use self::needs::Needs;
use self::routes::Routes;
use crate::{document, server};

/// The host's limits on what a plugin finds, with room for the needs.
const MAX_TOOLS: usize = 4000;
const MAX_BYTES: usize = 14 << 20;
const PICK_FEWER: &str = "pick some with the setting `operations` or `tags`";

pub(crate) fn discover(request: Request) -> Result<Found> {
    server::url_setting("server")?;
    let (text, urls) = document::load(request)?;
    let tree = document::parse(&text)?;
    let document = tree.root();
    document::check_version(document)?;
    let (operations, mut skipped) = operations::list(document);
    let routes = Routes::new(&operations);
    let picked = picking::pick(&operations)?;
    if picked.len() > MAX_TOOLS {
        return Err(
            format!("{} operations are over the limit of {MAX_TOOLS}; {PICK_FEWER}", picked.len()).into()
        );
    }
    let (mut tools, mut needs, mut bytes) = (Vec::new(), Needs::for_document(&urls), 0);
    for operation in picked {
        match tool::make(document, operation, &routes, &mut needs) {
            Ok(tool) => {
                bytes +=
                    tool.name.len() + tool.description.len() + tool.input_schema.len() + tool.binding.len();
                tools.push(tool);
            }
            Err(reason) => skipped.push((operation.name.clone(), reason)),
        }
        if bytes > MAX_BYTES {
            return Err(format!("the operations' definitions are over 14 MiB; {PICK_FEWER}").into());
        }
    }
    if tools.is_empty() {
        let why =
            |(name, reason): &(String, String)| format!("no operation can be a tool: for `{name}`, {reason}");
        return Err(skipped.last().map_or("the document has no operation under `paths`".into(), why).into());
    }
    let info = document.get("info");
    let title = info.get("title").text();
    Ok(Found {
        name: slug(&title),
        version: shorten(&info.get("version").text(), 64),
        description: shorten(&title, 200),
        tools,
        skipped,
        needs: needs.into_list(),
    })
}

/// The first words of `title` that say which service it is, as a plugin's name.
fn slug(title: &str) -> String {
    const GENERIC: [&str; 12] = [
        "the", "api", "apis", "rest", "http", "web", "openapi", "swagger", "official", "public", "service",
        "for",
    ];
    let title = title.to_ascii_lowercase().replace("'s", "").replace("’s", "");
    let is_generic = |word: &&str| {
        GENERIC.contains(word)
            || word.strip_prefix('v').unwrap_or(word).starts_with(|it: char| it.is_ascii_digit())
    };
    let words = title.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<_> = words.skip_while(is_generic).take_while(|word| !is_generic(word)).take(2).collect();
    if words.is_empty() {
        "api".into()
    } else {
        format!("{:.20}", words.join("_")).trim_end_matches('_').into()
    }
}
