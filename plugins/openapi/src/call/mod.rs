//! Runs one operation.

mod body;
mod failure;
mod multipart;
mod paging;
mod path;
mod reply;
mod styles;

use std::collections::HashSet;

use toolcell_sdk::discovery::Call;
use toolcell_sdk::{Error, ErrorKind, Output, Result};

use self::styles::{Names, Writer};
use crate::binding::{Binding, Location};
use crate::json::{Json, Tree};
use crate::server;
use crate::template::Template;
use crate::transport::Outgoing;

const ACCEPT: &str = "application/json, */*;q=0.8";

pub(crate) fn call(call: &Call<'_>) -> Result<Output> {
    let unreadable =
        |why: String| format!("This tool's pinned definition is unusable: {why}. Tell the operator.");
    let binding: Binding =
        serde_json::from_str(call.binding).map_err(|error| unreadable(error.to_string()))?;
    let template = Template::parse(&binding.path).map_err(unreadable)?;
    let input = binding.renames.restore(call.input).map_err(Error::invalid_input)?;
    let input = Tree::parse(&input)?;
    let request = build(&binding, &template, input.root())?;
    let is_easily_misread = path::is_easily_misread(request.url.path());
    let (response, asked) = request.send().map_err(|error| match error.kind() {
        ErrorKind::Denied if is_easily_misread => Error::denied(format!(
            "{error} The likely cause is a value in the path that a server could misread, such as one with a \
             slash, a line break or only dots. Use a plain value, such as an id."
        )),
        _ => error,
    })?;
    if !(200..300).contains(&response.status()) {
        return failure::explain(response, &binding.method);
    }
    let next_page = asked.last().and_then(|url| paging::next_page(&response, url, &binding));
    reply::read(response, &binding.method, next_page, call.context.is_read_by_code())
}

fn build<'a>(binding: &'a Binding, template: &Template, input: Json<'_>) -> Result<Outgoing<'a>> {
    let mut url = server::base(&binding.server)
        .map_err(|why| format!("The service has no URL. Tell the operator: {why}."))?;
    let path = path::write(binding, template, input)?;
    url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
    let fixed = [url.query().unwrap_or_default(), &template.query];
    let mut query: Vec<_> = fixed.into_iter().filter(|it| !it.is_empty()).map(str::to_owned).collect();
    let fixed_names =
        query.iter().flat_map(|it| url::form_urlencoded::parse(it.as_bytes())).map(|(name, _)| name);
    let fixed_names: Vec<_> = fixed_names.map(|name| name.into_owned()).collect();
    let declared = binding.parameters.iter().map(|parameter| parameter.name.as_str());
    let parts = binding.body.iter().flat_map(|body| body.parts.keys());
    // Many frameworks read the query, the form and the path as one set of names.
    let names = Names::new(declared.chain(fixed_names.iter().chain(parts).map(String::as_str)));
    let (mut headers, mut cookies) = (Vec::new(), Vec::new());
    for parameter in &binding.parameters {
        let Some(value) = input.get(parameter.field()).present() else { continue };
        let writer = Writer::for_parameter(parameter, &names);
        match parameter.location {
            Location::Query => query.extend(writer.pairs(value)?),
            Location::Cookie => cookies.extend(writer.pairs(value)?),
            Location::Header => headers.push((parameter.name.clone(), writer.header(value)?)),
            Location::Path => {}
        }
    }
    url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
    headers.extend((!cookies.is_empty()).then(|| ("cookie".to_owned(), cookies.join("; "))));
    let taken: HashSet<_> = binding.parameters.iter().map(|parameter| parameter.field()).collect();
    let written = binding.body.as_ref().map(|body| body::write(body, input, &taken, &names)).transpose()?;
    let (media_type, body) = written.flatten().unzip();
    headers.extend(media_type.map(|media_type| ("content-type".to_owned(), media_type)));
    Ok(Outgoing { method: &binding.method, url, accept: ACCEPT, headers, body: body.unwrap_or_default() })
}
