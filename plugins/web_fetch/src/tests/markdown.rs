use super::markdown;

#[test]
fn headings_paragraphs_and_emphasis_keep_their_shape() {
    let html = "<h2>One<br>line <a href=#one>¶</a></h2><p>A\n <b>bold <strong>move</strong> </b>&amp; <i></i>\
                x<sup>2</sup><p><em>two</em><br>lines<hr>";
    assert_eq!(markdown(html), "## One line\n\nA **bold move** & x^2\n\n*two*\nlines\n\n---");
}

#[test]
fn links_and_images_are_absolute() {
    let html = "<a href='../a (1)'>up</a> <a href='javascript:go()'>go</a> <a href=#top>top</a> <a href=x></a>\
                <img alt=Map src='data:,' data-src=m.png> <img src=spacer.gif>";
    assert_eq!(
        markdown(html),
        "[up](https://site.test/a%20%281%29) go top ![Map](https://site.test/docs/m.png)"
    );
    assert_eq!(
        markdown("<base href=//cdn.test/v2/><a href=b><h3>A</h3><p>B</p></a>"),
        "[A B](https://cdn.test/v2/b)"
    );
}

#[test]
fn lists_and_quotes_nest() {
    let html = "<ol start=9><li><p>nine</p><li>ten<ul><li><input type=checkbox checked>in<li></ul></ol>\
                <blockquote><p>a<p>b<ul><li>c</ul></blockquote><dl><dt>term<dd>meaning</dl>end";
    assert_eq!(
        markdown(html),
        "9. nine\n10. ten\n    - [x] in\n\n> a\n>\n> b\n>\n> - c\n\nterm\n: meaning\n\nend"
    );
}

#[test]
fn code_keeps_its_spacing_and_cannot_close_its_fence() {
    let html = "<pre><code class='x language-rust'>if a &lt; b {\n\n    <span>```</span>\n}\n</code></pre>\
                Use <code>a`b</code>.<ul><li><pre>x<br>y</pre></ul>";
    assert_eq!(
        markdown(html),
        "````rust\nif a < b {\n\n    ```\n}\n````\n\nUse `` a`b ``.\n\n- ```\n  x\n  y\n  ```"
    );
}

#[test]
fn cells_stay_in_their_columns() {
    let html = "<table><caption>Sizes</caption><tr><th colspan=2>Name<th>Size\
                <tr><td rowspan=2>a|b<td><p>c<p>d<td>1<tr><td><td>2</table>";
    assert_eq!(
        markdown(html),
        "Sizes\n\n| Name | | Size |\n| --- | --- | --- |\n| a\\|b | c d | 1 |\n| | | 2 |"
    );
}

#[test]
fn a_huge_span_adds_few_cells() {
    assert!(markdown("<table><tr><td colspan=60000>a<td>b</table>").len() < 400);
}

#[test]
fn a_table_that_lays_out_the_page_is_only_its_text() {
    let html = "<table><tr><td><h1>Title</h1><td><table><tr><td>a<td>b</table></table>";
    assert_eq!(markdown(html), "# Title\n\n| a | b |\n| --- | --- |");
}

#[test]
fn broken_markup_reads_as_in_a_browser() {
    assert_eq!(markdown("<b>a<p>b</b>c</div><table>d<tr><td>e"), "**a**\n\n**b**cd\n\ne");
    assert_eq!(markdown("<b><h1>A</h1><p>B"), "# A\n\nB");
}

#[test]
fn deep_nesting_loses_neither_its_text_nor_what_follows() {
    let (open, close) = ("<div>".repeat(20_000), "</div>".repeat(20_000));
    let html = format!("<div><main>{open}deep<script>no()</script>{close}<h1>After</h1></main>x</div>");
    assert_eq!(markdown(&html), "deep\n\n# After");
}

#[test]
fn a_script_ends_even_if_a_deep_element_had_its_name() {
    let html = format!("<svg>{}<script><g></svg><script>no()</script><p>text", "<g>".repeat(200));
    assert_eq!(markdown(&html), "text");
}

#[test]
fn a_page_with_too_many_elements_gives_its_start_and_says_so() {
    let text = markdown(&format!("start{}end", "<br>".repeat(510_000)));
    assert!(text.starts_with("start\n\n[") && text.contains("too large or complex"), "{text}");
}

#[test]
fn a_page_that_is_too_much_work_gives_its_start_and_says_so() {
    let text = markdown(&format!("start{}{}end", "<span>".repeat(120), "</x>".repeat(200_000)));
    assert!(text.starts_with("start\n\n[") && text.contains("too large or complex"), "{text}");
}

#[test]
fn links_cannot_multiply_the_text_without_bound() {
    let text = markdown(&format!("<base href=/{}/>{}", "p".repeat(20_000), "<a href=x>x</a>".repeat(1000)));
    assert!(text.contains(" of 12"), "{}", text.lines().last().unwrap());
}

#[test]
fn depth_that_comes_from_reopened_tags_is_read_as_plain_text() {
    let unclosed: String = (0..100).map(|size| format!("<font size={size}>")).collect();
    assert_eq!(markdown(&format!("<p>{unclosed}<i></p>{}deep", "<div>".repeat(100))), "deep");
}
