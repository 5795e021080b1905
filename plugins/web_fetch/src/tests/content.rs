use toolcell_sdk::serde_json::json;

use super::{URL, call, markdown, serve, typed};

const PROSE: &str = "The long and interesting text that the page is about.";

#[test]
fn the_title_and_url_come_first() {
    serve(typed("text/html", "<title> A\n&amp; B </title><svg><title>Icon</title></svg>Text"));
    let text = call(json!({"url": format!("{URL}#part")}), json!({})).unwrap();
    assert_eq!(text, format!("Title: A & B\nURL: {URL}\n\nText"));
}

#[test]
fn code_is_never_shown_and_hidden_text_only_when_asked_for() {
    let html = "<style>a{}</style>a<script>'<p>b'</script><!-- c --><template>d</template><p hidden>e</p>\
                <p style='color:red; DISPLAY: none !important'>f</p><select><option>g</select>";
    assert_eq!(markdown(html), "a");
    let all = call(json!({"url": URL, "include_hidden": true}), json!({})).unwrap();
    assert!(all.ends_with("\n\na\nd\n\ne\n\nf\n\ng"), "{all}");
}

#[test]
fn the_main_part_is_chosen_and_keeps_its_own_header() {
    let html = format!("<div>Offer</div><main><header><h1>Head</h1></header><nav>Next</nav>{PROSE}</main>");
    assert_eq!(markdown(&html), format!("# Head\n\n{PROSE}"));
    assert_eq!(markdown(&format!("<div>Offer</div><article>{PROSE}</article>")), PROSE);
}

#[test]
fn without_a_main_part_the_chrome_is_left_out() {
    let html = format!(
        "<header>Site</header><div role=navigation>Home</div><div class='left sidebar'><a href=a>{PROSE}{PROSE}</a></div>\
         <p>{PROSE}</p><div id=cookie-banner>Accept</div><footer>Legal</footer>"
    );
    assert!(markdown(&html).starts_with(&format!("{PROSE}\n\n[Left out: 71% of the page's text is outside")));
}

#[test]
fn misleading_markup_does_not_lose_the_content() {
    assert!(markdown(&format!("<main>Hi</main><p>{PROSE}")).contains(PROSE));
    assert_eq!(markdown(&format!("Hi<div class=sidebar>{PROSE}</div>")), format!("Hi\n{PROSE}"));
    assert_eq!(markdown(&format!("Hi<nav>Home<main>{PROSE}")), PROSE);
    assert_eq!(markdown("<article>One</article><article>Two</article>"), "One\n\nTwo");
    assert_eq!(markdown("<nav>Only a menu</nav>"), "Only a menu");
}

#[test]
fn the_model_can_ask_for_the_whole_page() {
    serve(typed("text/html", "<nav>Menu</nav><main>Text</main><script>no()</script>"));
    assert!(call(json!({"url": URL, "whole_page": true}), json!({})).unwrap().ends_with("\n\nMenu\n\nText"));
}

#[test]
fn a_page_without_text_says_why_that_may_be() {
    assert!(markdown("<div id=app></div><script src=app.js></script>").contains("may need JavaScript"));
}

#[test]
fn a_button_is_shown_only_as_the_title_of_a_section() {
    let html = format!("<h2><button aria-expanded=false>Why?</button><button>Copy</button></h2>{PROSE}");
    assert_eq!(markdown(&html), format!("## Why?\n\n{PROSE}"));
}

#[test]
fn the_parts_that_react_streams_are_shown() {
    let html = format!("<main>Loading</main><div hidden id='S:0'>{PROSE}</div>");
    assert!(markdown(&html).contains(PROSE));
}

#[test]
fn of_several_main_parts_only_a_feed_is_left_out_and_the_heading_comes_first() {
    let story = format!("<div role=main><h1>Story</h1>{PROSE}{PROSE}</div>");
    let shown = format!("# Story\n\n{PROSE}{PROSE}\n\n");
    let (posts, more) = (format!("<article>{PROSE}</article>").repeat(30), "more ".repeat(900));
    for feed in [posts.clone(), format!("<div role=feed>{more}</div>")] {
        let text = markdown(&format!("<div role=main>{feed}</div>{story}"));
        assert!(text.starts_with(&format!("{shown}[Left out")), "{text}");
    }
    assert_eq!(markdown(&format!("<main>{more}</main>{story}")), shown + more.trim());
    assert_eq!(markdown(&format!("<main>Loading</main><main>{posts}</main>")).matches(PROSE).count(), 30);
}

#[test]
fn whatever_is_left_out_is_reached_by_the_argument_that_its_note_names() {
    let text = PROSE.repeat(3);
    for (open, close) in [
        ("<div style='visibility: hidden'>", "</div>"),
        ("<div hidden>", "</div>"),
        ("<template>", "</template>"),
        ("<textarea>", "</textarea>"),
        ("<select><option>", "</select>"),
        ("<svg><text>", "</svg>"),
        ("<noscript>", "</noscript>"),
        ("<button>", "</button>"),
        ("<dialog>", "</dialog>"),
        ("<div aria-hidden=true>", "</div>"),
        ("</main>", ""),
    ] {
        let first = markdown(&format!("<main>{}{open}{text}{close}", "Shown. ".repeat(30)));
        assert!(!first.contains(PROSE), "{open}");
        let argument = first.split_once("call again with ").unwrap().1.trim_end_matches(" true.]");
        let second = call(json!({"url": URL, argument: true}), json!({})).unwrap();
        assert!(second.contains(&text) && !second.contains("Left out"), "{open}: {second}");
    }
}

#[test]
fn a_frame_is_a_link_to_its_page() {
    let link = "[Embedded page](https://site.test/docs/inner)";
    assert_eq!(markdown("Above<iframe src=inner><p>No frames</iframe>"), format!("Above\n{link}"));
    assert_eq!(markdown("<frameset><frame src=inner></frameset>"), link);
}

#[test]
fn an_article_with_comments_is_not_taken_for_a_feed() {
    let comments = |count| format!("<article>{}</article>", "Agreed. ".repeat(9)).repeat(count);
    let (feed, offer) = ("<div>Other news of the day.</div>".repeat(90), "Subscribe now. ".repeat(10));
    let (titled_offer, long) = (format!("<h1>Offer</h1>{offer}"), PROSE.repeat(9));
    for (story, other) in [
        (format!("<article><h1>Story</h1>{PROSE}</article>{}", comments(2)), &feed),
        (format!("<article><h1>Story</h1>{PROSE}</article>{}", comments(3)), &offer),
        (format!("<h1>Story</h1>{PROSE}<div role=feed>{}</div>", comments(9)), &titled_offer),
        (format!("<article>{long}</article>{}", comments(3)), &titled_offer),
        (format!("{long}{}", comments(3)), &titled_offer),
        (format!("<article>{PROSE}</article>{}", comments(3)), &offer),
    ] {
        let text = markdown(&format!("<main>{story}</main><main>{other}</main>"));
        assert!(text.contains(PROSE) && !text.contains("Left out"), "{story}: {text}");
    }
}
