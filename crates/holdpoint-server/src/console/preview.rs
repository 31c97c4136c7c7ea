//! What a held call would do, in a frame of its own. What it repeats of the arguments is set apart.

use askama::Template;
use askama::filters::Safe;
use holdpoint_core::Arguments;
use holdpoint_runtime::base::code::{Difference, Language, is_patch};
use holdpoint_runtime::base::echo::Echoes;
use holdpoint_runtime::base::table::{Table, Tables};
use holdpoint_runtime::views::Preview;
use serde::de::IgnoredAny;
use serde_json::json;

use super::text::{self, Markup};
use super::{code, icon};

/// Stands in a cell whose row lacks the column.
const ABSENT: &str = "—";

#[derive(Template)]
#[template(path = "preview.html")]
struct Frame<'a> {
    preview: &'a Preview,
    echoes: &'a Echoes,
    /// Rows go before all else. Any other answer may be mostly the model's words, so a warning of that goes first.
    has_rows: bool,
    /// Both answers in one, if there are two that can be compared.
    difference: Option<Markup>,
}

#[derive(Template)]
#[template(path = "preview_answer.html")]
struct Answer<'a> {
    found: Option<Tables<'a>>,
    echoes: &'a Echoes,
    content: &'a str,
}

/// `arguments` are those that it was made for.
pub(super) fn render(preview: &Preview, arguments: Option<&Arguments>) -> Markup {
    let answers = [&preview.text, &preview.previous, &preview.error].into_iter().flatten();
    let echoes = &Echoes::between(answers.map(String::as_str), &json!(arguments));
    let both = preview.previous.as_deref().zip(preview.text.as_deref());
    let difference = both.and_then(|(before, after)| match Tables::compare(before, after) {
        None => code::comparison(before, after),
        found => Some(text::render(Answer { found, echoes, content: after })),
    });
    let has_rows = preview.text.as_deref().and_then(Tables::read).is_some();
    text::render(Frame { preview, echoes, has_rows, difference })
}

/// The start of the reason why there is no preview.
pub(super) fn failure(preview: &Preview, arguments: &Arguments) -> Option<Markup> {
    let start = text::first_line(preview.error.as_deref()?, text::HEADLINE);
    Some(set_apart(&start, &Echoes::between([&*start], &json!(arguments))))
}

impl Frame<'_> {
    fn answer(&self, content: &str) -> Markup {
        match Tables::read(content) {
            None if is_patch(content) => code::listing(Language::Patch, content),
            found => text::render(Answer { found, echoes: self.echoes, content }),
        }
    }
}

impl Answer<'_> {
    /// Whether a table's path tells the reader anything.
    fn is_named(&self, table: &Table<'_>) -> bool {
        let is_alone = self.found.as_ref().is_some_and(|found| found.tables.len() == 1);
        !(is_alone && matches!(table.path.rsplit('.').next(), Some("" | "rows")))
    }
}

fn set_apart(content: &str, echoes: &Echoes) -> Markup {
    let (mut markup, mut done) = (String::new(), 0);
    for echo in echoes.find(content) {
        let own = text::exact(&content[done..echo.start]);
        done = echo.end;
        markup += &format!("{own}<q class=\"echo\">{}</q>", text::exact(&content[echo]));
    }
    Safe(markup + &text::exact(&content[done..]).0)
}

/// The text that a cell's JSON spells, if it is a string. It has quotes if it could pass for anything else.
fn string_in(json: &str) -> Option<String> {
    let string: String = serde_json::from_str(json).ok()?;
    let is_plain = !["", ABSENT].contains(&&*string)
        && string.trim() == string
        && !string.starts_with('"')
        && serde_json::from_str::<IgnoredAny>(&string).is_err();
    Some(if is_plain { string } else { format!("\"{string}\"") })
}

fn class_of(difference: &Difference) -> &'static str {
    match difference {
        Difference::Same => "",
        Difference::Removed => "bad",
        Difference::Added => "good",
    }
}

#[cfg(test)]
mod tests {
    use super::string_in;

    #[test]
    fn text_in_a_cell_cannot_pass_for_another_type_or_for_nothing() {
        for json in [r#""""#, r#""null""#, r#""1""#, r#""x ""#, r#""—""#] {
            assert_eq!(string_in(json).unwrap(), json);
        }
        assert_eq!([r#""Ann Smith""#, "null"].map(string_in), [Some("Ann Smith".into()), None]);
    }
}
