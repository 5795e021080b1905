//! What an element is for, going by its name and attributes.

use html5ever::Attribute;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Plain,
    /// Never shown: code and metadata.
    Unseen,
    /// Text that a person does not see when the page opens, though a script or a click may show it.
    Hidden,
    Main,
    Article,
    /// An element that is marked up as a stream of posts.
    Feed,
    /// An element that is marked up as navigation or the like.
    Chrome,
    /// A header, footer or aside: the site's if outside the content, and the content's if inside.
    Margin,
    /// An element that looks like navigation, but may wrap the whole page.
    Suspect,
}

impl Role {
    pub(super) fn of(name: &str, attributes: &[Attribute]) -> Self {
        let mut role = match name {
            // Pages hide these until their scripts have run.
            "html" | "body" => return Self::Plain,
            "head" | "title" | "script" | "style" | "noframes" | "noembed" | "rp" | "annotation"
            | "annotation-xml" => return Self::Unseen,
            "template" | "svg" | "canvas" | "audio" | "video" | "select" | "datalist" | "textarea" => {
                return Self::Hidden;
            }
            "main" => Self::Main,
            "article" => Self::Article,
            "nav" | "dialog" | "search" => Self::Chrome,
            "header" | "footer" | "aside" => Self::Margin,
            "noscript" => Self::Suspect,
            // A button that unfolds a section is that section's title, so it is kept.
            "button" if !attributes.iter().any(|found| &*found.name.local == "aria-expanded") => {
                Self::Suspect
            }
            _ => Self::Plain,
        };
        for Attribute { name: key, value } in attributes {
            role = match (&*key.local, &**value) {
                ("hidden", value) if value != "until-found" && !is_streamed(attributes) => {
                    return Self::Hidden;
                }
                ("style", style) if hides(style) => return Self::Hidden,
                ("role", "main") => Self::Main,
                ("role", "feed") if role != Self::Main => Self::Feed,
                ("role", "article") if role != Self::Main => Self::Article,
                ("role", "navigation" | "banner" | "contentinfo" | "complementary" | "search") => {
                    Self::Chrome
                }
                ("role", "dialog" | "alertdialog" | "menu" | "menubar" | "toolbar") => Self::Chrome,
                _ if role != Self::Plain => role,
                ("aria-hidden", "true") => Self::Suspect,
                ("class", names) if names.split_ascii_whitespace().any(names_chrome) => Self::Suspect,
                // A section or a heading takes its id from its subject, which may be "cookies".
                ("id", id) if matches!(name, "div" | "ul" | "td") && names_chrome(id) => Self::Suspect,
                _ => role,
            };
        }
        role
    }
}

/// React sends a page's late parts hidden, for its script to move into place.
fn is_streamed(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|found| &*found.name.local == "id" && found.value.starts_with("S:"))
}

fn hides(style: &str) -> bool {
    style.split(';').filter_map(|declaration| declaration.split_once(':')).any(|(property, value)| {
        let (property, value) = (property.trim(), value.trim_end_matches("!important").trim());
        let is = |name, hiding| property.eq_ignore_ascii_case(name) && value.eq_ignore_ascii_case(hiding);
        is("display", "none") || is("visibility", "hidden")
    })
}

fn names_chrome(name: &str) -> bool {
    matches!(
        name,
        "nav"
            | "navbar"
            | "navigation"
            | "navbox"
            | "menu"
            | "sidebar"
            | "footer"
            | "site-header"
            | "site-footer"
    ) || matches!(
        name,
        "breadcrumb" | "breadcrumbs" | "skip-link" | "mw-editsection" | "headerlink" | "linenos"
    ) || matches!(name, "ad" | "ads" | "advert" | "advertisement" | "share" | "social-share" | "newsletter")
        || matches!(name, "cookie-banner" | "cookie-consent" | "cookie-notice" | "related-posts" | "popup")
}
