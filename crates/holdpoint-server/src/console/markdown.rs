//! A model's reply as markup. Whatever it says, the page loads nothing and runs nothing because of it.

use std::io::Cursor;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html};
use url::Url;

use super::text;

/// In all of a reply's tables.
const MAX_CELLS: usize = 10_000;
/// How far into a line a quote or an item may begin.
const MAX_INDENT: usize = 100;
/// Of elements within elements. A level of a list takes two.
const MAX_DEPTH: usize = 20;
/// The markup may have so many bytes for each of the reply's, and some to spare.
const MAX_GROWTH: usize = 10;
const SPARE_BYTES: usize = 2048;

/// HTML is shown as the text that it is, and an image as a link to it.
/// Gives `None` for a reply that would cost the server or the page more than its length warrants.
pub(super) fn render(markdown: &str) -> Option<String> {
    let markdown = markdown.replace("\r\n", "\n").replace('\r', "\n");
    // The parser builds all blocks before it gives an event, so these cannot wait for its events.
    if most_cells(&markdown) > MAX_CELLS.min(markdown.len())
        || markdown.lines().any(|line| indent(line) > MAX_INDENT)
    {
        return None;
    }
    let raw = |markup: String| Event::InlineHtml(markup.into());
    // What ends each link that is open.
    let mut link_ends = Vec::new();
    let parser = Parser::new_ext(&markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let mut depth = 0;
    let shallow = parser.take_while(|event| {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        depth <= MAX_DEPTH
    });
    let events = shallow.map(|event| match event {
        Event::Text(content) | Event::Html(content) | Event::InlineHtml(content) => {
            raw(text::prose(&content).0)
        }
        Event::Code(code) => raw(format!("<code>{}</code>", text::exact(&code).0)),
        Event::SoftBreak => Event::HardBreak,
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        // A reply's headings are no part of the page's outline.
        Event::Start(Tag::Heading { .. }) => raw("<p class=\"headline\">".into()),
        Event::End(TagEnd::Heading(_)) => raw("</p>".into()),
        // An alignment is written as an inline style, which the page's policy forbids.
        Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
        Event::Start(Tag::Link { link_type, dest_url, .. }) => {
            let (start, end) = link(link_type, &dest_url);
            link_ends.push(end);
            raw(start)
        }
        Event::Start(Tag::Image { link_type, dest_url, .. }) => {
            let (start, end) =
                if link_ends.is_empty() { link(link_type, &dest_url) } else { Default::default() };
            link_ends.push(end);
            raw(format!("{start}Image: "))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => raw(link_ends.pop().unwrap_or_default()),
        event => event,
    });
    // A reference link repeats its whole address for a few bytes. Writing fails once this is full.
    let mut markup = Cursor::new(vec![0; markdown.len() * MAX_GROWTH + SPARE_BYTES].into_boxed_slice());
    html::write_html_io(&mut markup, events).ok()?;
    let written = &markup.get_ref()[..markup.position() as usize];
    // A table scrolls sideways, which the keyboard can do only if it has the focus.
    let markup = str::from_utf8(written).ok()?.replace("<table>", "<table tabindex=\"0\">");
    (depth <= MAX_DEPTH).then_some(markup)
}

/// The parser fills each short row up to the width of the dashes under its table's head.
fn most_cells(markdown: &str) -> usize {
    let mut columns = 0;
    let rows = markdown.lines().map(|line| {
        if line.trim_matches([' ', '\t']).is_empty() {
            columns = 0;
        } else if line.contains('|') && !line.contains(char::is_alphanumeric) {
            columns = columns.max(line.split('|').filter(|cell| cell.contains('-')).count());
        }
        columns
    });
    rows.fold(0, usize::saturating_add)
}

/// The column of the last `>`, bullet or number that begins a line. The parser goes through every open level for each
/// line that follows.
fn indent(line: &str) -> usize {
    let (mut column, mut indent) = (0, 0);
    for piece in line.split_inclusive([' ', '\t', '>']) {
        let word = piece.trim_end_matches([' ', '\t']);
        let is_number = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_digit());
        if matches!(word, ">" | "-" | "+" | "*") || word.strip_suffix(['.', ')']).is_some_and(is_number) {
            indent = column;
        } else if !word.is_empty() {
            break;
        }
        column += piece.len() + if piece.ends_with('\t') { 3 } else { 0 };
    }
    indent
}

/// The markup around a link's text. It names where the link leads, since the text may claim otherwise.
fn link(kind: LinkType, target: &str) -> (String, String) {
    let scheme = if kind == LinkType::Email { "mailto:" } else { "" };
    let url = Url::parse(&format!("{scheme}{target}")).ok();
    let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https" | "mailto")) else {
        return Default::default();
    };
    // A parsed URL is printable ASCII, so that nothing in it is marked.
    let (address, place) = (text::exact(url.as_str()).0, text::exact(url.host_str().unwrap_or(url.path())).0);
    let start = format!("<a href=\"{address}\" target=\"_blank\" rel=\"noreferrer\">");
    match kind {
        LinkType::Email => (start, "</a>".into()),
        _ => (start, format!("</a> <span class=\"muted\">({place})</span>")),
    }
}

#[cfg(test)]
mod tests {
    use super::{indent, most_cells, render};

    fn table(columns: usize, rows: usize, row: &str) -> String {
        format!("{}\n{}\n{}\n", "|a".repeat(columns), "|-".repeat(columns), format!("{row}\n").repeat(rows))
    }

    #[test]
    fn a_reply_that_would_swell_is_left_as_text() {
        let long = format!("https://a.example/{}", "x".repeat(2000));
        for (name, reply) in [
            ("short rows", table(512, 512, "a")),
            ("many small tables of short rows", table(40, 40, "a").repeat(5)),
            ("too many cells", table(10, 1001, &"|word".repeat(10))),
            ("quotes", ">".repeat(20_000)),
            ("a few quotes too many", format!("{}x", ">".repeat(20))),
            ("items before blank lines", format!("{}x{}", "- ".repeat(20_000), "\n".repeat(20_000))),
            ("emphasis", format!("{}{}", "*a ".repeat(100), "b* ".repeat(100))),
            ("references", format!("[a]: {long}\n\n{}", "[a] ".repeat(40))),
            ("invisible characters", "\u{1}".repeat(1000)),
        ] {
            assert_eq!(render(&reply), None, "{name}");
            assert_eq!(render(&reply.replace('\n', "\r")), None, "{name}, with CR");
        }
    }

    #[test]
    fn the_parsers_work_is_bounded_before_it_begins() {
        let quoted: String = table(512, 512, "a").lines().map(|line| format!("> {line}\n")).collect();
        assert!(most_cells(&quoted) >= 512 * 512);
        assert_eq!(most_cells(&format!("{}{}", table(3, 2, "a"), "text\n".repeat(9))), 9);
        let lines = [">>> a", "\t- 10. + a - b", "        code", "--------", "1.5 - 2"];
        assert_eq!(lines.map(indent), [2, 10, 0, 0, 0]);
    }

    #[test]
    fn large_ordinary_replies_are_rendered() {
        let count = |reply: &str, tag: &str| render(reply).unwrap().matches(tag).count();
        assert_eq!(count(&table(8, 1000, &"|1".repeat(8)).replace('\n', "\r\n"), "<td>"), 8000);
        let list: String = (0..9).map(|level| format!("{}- *a*\n", "    ".repeat(level))).collect();
        assert_eq!(count(&list, "<ul>"), 9);
        assert_eq!(count(&"See [this](https://a.example/b).\n\n".repeat(4000), "<a "), 4000);
        assert_eq!(render("").as_deref(), Some(""));
    }
}
