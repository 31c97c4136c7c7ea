//! Finds where a preview repeats the call's arguments, so that a model's words cannot pass for the tool's.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

/// Shorter stretches match by chance, and can say little.
const STRETCH_BYTES: usize = 12;

/// The stretches of text that some answers share with some arguments.
#[derive(Debug, Default)]
pub struct Echoes(HashSet<Vec<u8>>);

impl Echoes {
    /// Explains [`Self::point_out`].
    pub const LEGEND: &str = "lines marked > have text from the arguments, which the model may have chosen";

    /// It keeps only what the answers have, since they are short and the arguments may not be.
    pub fn between<'a>(answers: impl IntoIterator<Item = &'a str>, arguments: &Value) -> Self {
        let mut texts = Vec::new();
        for answer in answers {
            texts.push(answer.to_owned());
            visit_texts(&serde_json::from_str(answer).unwrap_or_default(), &mut |text| {
                texts.push(text.into())
            });
        }
        let answered: HashSet<_> =
            texts.iter().flat_map(|text| text.as_bytes().windows(STRETCH_BYTES)).collect();
        let mut shared = HashSet::new();
        visit_texts(arguments, &mut |text| {
            // An answer that is JSON repeats it with escapes.
            for spelling in [text, &Value::from(text).to_string()] {
                let stretches = spelling.as_bytes().windows(STRETCH_BYTES);
                shared.extend(stretches.filter_map(|each| answered.get(each).copied()));
            }
        });
        Self(shared.into_iter().filter(|each| !each.trim_ascii().is_empty()).map(Vec::from).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The parts of an answer, or of a piece of one, that repeat the arguments.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        let stretches = text.as_bytes().windows(STRETCH_BYTES).enumerate();
        for (at, _) in stretches.filter(|(_, each)| self.0.contains(*each)) {
            let start = (0..=at).rfind(|at| text.is_char_boundary(*at)).unwrap_or(0);
            let end =
                (at + STRETCH_BYTES..text.len()).find(|at| text.is_char_boundary(*at)).unwrap_or(text.len());
            match found.last_mut() {
                Some(last) if start <= last.end || text[last.end..start].trim().is_empty() => last.end = end,
                _ => found.push(start..end),
            }
        }
        found
    }

    /// For plain text: begins each line that repeats the arguments with `>`.
    pub fn point_out(&self, answer: &str) -> String {
        if self.is_empty() {
            return answer.into();
        }
        let (found, mut end) = (self.find(answer), 0);
        let point = |line: &str| {
            let start = end;
            end += line.len();
            let is_repeated =
                found.iter().any(|echo| echo.start < end && start < echo.end) && !line.trim().is_empty();
            format!("{} {line}", if is_repeated { '>' } else { ' ' })
        };
        answer.split_inclusive('\n').map(point).collect()
    }
}

fn visit_texts(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| visit_texts(item, visit)),
        Value::Object(members) => members.iter().for_each(|(key, member)| {
            // A short name is the schema's, and an answer may well have it too.
            if key.contains(' ') {
                visit(key);
            }
            visit_texts(member, visit);
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Echoes;

    #[test]
    fn repeated_text_is_found_across_padding_and_escapes_even_in_a_cut_answer() {
        let tail = format!(" FROM t WHERE a != '{}\"0\" rows\nmätch'", " ".repeat(60));
        let answer = json!({ "sql": format!("SELECT *{tail}"), "z": "only the tool says this" }).to_string();
        let (cut, arguments) = (&answer[..answer.len() - 2], json!({ "sql": format!("DELETE{tail}") }));

        let found = Echoes::between([cut], &arguments).find(cut);

        let repeated: Vec<_> = found.into_iter().map(|range| &cut[range]).collect();
        assert_eq!(repeated, [&json!(tail).to_string()[1..]]);
        assert!(Echoes::between([&*format!("ann{}bob", " ".repeat(30))], &arguments).is_empty());
    }
}
