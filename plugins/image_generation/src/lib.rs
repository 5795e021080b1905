//! Images from an image model.

use base64::prelude::{BASE64_STANDARD, Engine};
use toolcell_sdk::models::{ImageReply, ImageRequest};
use toolcell_sdk::{Content, Context, Error, Need, Output, Result, data, fs, plugin, tool};

plugin! {
    name: "image_generation",
    tools: [image_generation],
    needs: [
        Need::models("The images come from a model"),
        Need::write_dirs("To keep each image as a file, where people can find it").optional(),
    ],
}

#[data]
struct Parameters {
    /// The image model, whatever the asking model chooses.
    #[schemars(length(min = 1), extend("x-names-model" = true))]
    model: Option<String>,
    /// As the provider names it, such as `low`, `medium` or `high`.
    #[schemars(regex(pattern = "^[a-z]{1,16}$"))]
    quality: Option<String>,
    /// `auto`, or width to height, such as `16:9`. The nearest standard size is used.
    #[schemars(regex(pattern = "^(auto|[1-9][0-9]?:[1-9][0-9]?)$"))]
    aspect_ratio: Option<String>,
    /// The file's format.
    #[schemars(extend("enum" = ["png", "jpeg", "webp", null]))]
    output_format: Option<String>,
}

/// Draws a new image from a description, and shows it to you.
///
/// Use it when the user asks for a picture, an illustration or a mock-up. Do not use it to edit or
/// find an existing image, or for a chart or diagram that must be exact. The user sees the image
/// only through the file or link in the result, so pass that on. Each use is slow and costs money.
#[tool(example = r#"{"prompt": "A lighthouse at dusk, flat vector style, navy and amber, no text"}"#)]
fn image_generation(
    /// What to draw: subject, style, composition, colours, and any text in quotes. Required.
    prompt: Option<String>,
    /// Another name for `prompt`. Give only one.
    description: Option<String>,
    /// The image model. Leave it out unless the user names one.
    model: Option<String>,
    context: &Context<Parameters>,
) -> Result<Output> {
    let (parameters, is_given) = (context.parameters(), |text: &String| !text.trim().is_empty());
    let mut request = ImageRequest::new(match (prompt.filter(is_given), description.filter(is_given)) {
        (Some(prompt), Some(description)) if prompt != description => {
            return Err(Error::invalid_input("Give only `prompt`: `description` is another name for it."));
        }
        (Some(prompt), _) | (None, Some(prompt)) => prompt,
        (None, None) => return Err(Error::invalid_input("Say what to draw, in `prompt`.")),
    });
    request.model = parameters.model.clone().or(model.filter(is_given));
    request.size = parameters.aspect_ratio.as_deref().and_then(nearest_size).map(str::to_owned);
    request.quality.clone_from(&parameters.quality);
    request.output_format.clone_from(&parameters.output_format);
    let reply = request.send()?;

    let tokens = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    let counters = [
        ("image_generation_requests", 1),
        ("image_generation_input_tokens", tokens(reply.input_tokens)),
        ("image_generation_output_tokens", tokens(reply.output_tokens)),
    ];
    // The image is paid for, whether or not it can be used.
    match present(reply, context.call_id()) {
        Ok(output) => {
            Ok(counters.into_iter().fold(output, |output, (name, amount)| output.count(name, amount)))
        }
        Err(error) => {
            Err(counters.into_iter().fold(error, |error, (name, amount)| error.count(name, amount)))
        }
    }
}

/// The standard size that is nearest to `ratio`, or None for `auto`.
fn nearest_size(ratio: &str) -> Option<&'static str> {
    let (width, height) = ratio.split_once(':')?;
    let ratio = width.parse::<f64>().ok()? / height.parse::<f64>().ok()?;
    let sizes = [(1.0, "1024x1024"), (1.5, "1536x1024"), (1.0 / 1.5, "1024x1536")];
    let distance = |other: f64| (ratio / other).ln().abs();
    sizes.into_iter().min_by(|a, b| distance(a.0).total_cmp(&distance(b.0))).map(|(_, size)| size)
}

fn present(reply: ImageReply, call_id: &str) -> Result<Output> {
    let Some(data) = reply.data else {
        return Ok(Output::text(format!(
            "The image is at this link, which may expire: {}",
            reply.url.unwrap_or_default()
        )));
    };
    let unusable = || Error::new("What the provider sent is not an image. Try again, or tell the user.");
    let data = BASE64_STANDARD.decode(data).map_err(|_| unusable())?;
    // Providers that cannot make the format that was asked for send another.
    let kind = infer::get(&data)
        .filter(|kind| kind.matcher_type() == infer::MatcherType::Image)
        .ok_or_else(unusable)?;
    let note = match fs::granted_dirs().into_iter().find(|dir| dir.writable) {
        Some(dir) => {
            let path = dir.path.join(call_id.replace("call_", "image_")).with_extension(kind.extension());
            match fs::write(&path, data.as_slice()) {
                Ok(()) => format!("The image is saved as {}.", path.display()),
                Err(error) => format!("The image could not be saved: {error}. Tell the user."),
            }
        }
        None => "The image was made. It is not saved, since the tool has no directory.".to_owned(),
    };
    Ok(Output::text(note).with(Content::image(kind.mime_type(), data)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_ratio_gets_the_nearest_standard_size() {
        let sizes = ["auto", "1:1", "6:5", "4:3", "21:9", "9:16"].map(super::nearest_size);
        let [square, wide, tall] = ["1024x1024", "1536x1024", "1024x1536"].map(Some);
        assert_eq!(sizes, [None, square, square, wide, wide, tall]);
    }
}
