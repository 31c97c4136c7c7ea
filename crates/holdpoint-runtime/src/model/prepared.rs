//! A request's history as it is sent, in any dialect. The stored one never changes to suit a provider.
//!
//! A reply's `native` is `{"maker": "API/MODEL", "state": …, "amended": [QUIRK], "changes": [CHANGE]}`. The state
//! is the dialect's own. The quirks are those without which the messages before the reply were refused. The changes
//! are only shown to the operator.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use holdpoint_core::{
    Arguments, Exchange, Host, Message, ModelRequest, OutputFormat, Part, Reply, Schema, ToolCall, ToolOutput,
};
use serde::{Deserialize, Serialize, Serializer, ser};
use serde_json::{Value, json};

use super::argument_names::ArgumentNames;
use super::attachments::{Media, Piece, SendOptions};
use super::changes::RequestChange;
use super::quirks::Quirks;
use super::tool_lists::ToolList;
use crate::config::Quirk;

/// The longest call id that OpenAI accepts.
const MAX_ID_LEN: usize = 40;
const MISTRAL_ID_LEN: usize = 9;
const MAX_NAME_LEN: usize = 64;

/// Stands in a result for an attachment that is sent after it.
const FOLLOWS: &str = "[an attachment, which follows]";

/// A request on its way to one provider.
pub(super) struct PreparedRequest<'a> {
    pub(super) request: &'a ModelRequest,
    pub(super) provider: &'a str,
    /// The API and the model. Reasoning state is of no use to any other.
    pub(super) maker: String,
    pub(super) tools: Arc<ToolList>,
    /// The agent's, from [`understood_format`].
    pub(super) format: Option<OutputFormat>,
    pub(super) quirks: Quirks,
}

/// A message, as far as all dialects agree on it.
pub(super) enum Turn<'a> {
    /// One that does not lead the history.
    System(Cow<'a, str>),
    User(Vec<Piece<'a>>),
    Assistant(AssistantTurn<'a>),
}

pub(super) struct AssistantTurn<'a> {
    pub(super) reply: &'a Reply,
    /// What the dialect's decoder kept, if it is to go back.
    pub(super) state: Option<&'a Value>,
    pub(super) is_waived: bool,
    pub(super) calls: Vec<AnsweredCall<'a>>,
}

pub(super) struct AnsweredCall<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    pub(super) arguments: Cow<'a, Arguments>,
    pub(super) state: Option<&'a Value>,
    /// Never empty.
    pub(super) result: Vec<Piece<'a>>,
    pub(super) is_error: bool,
}

impl<'a> PreparedRequest<'a> {
    /// What is stored with the reply to this request.
    pub(super) fn native_for_reply(
        &self,
        state: Option<Value>,
        amended: Vec<Quirk>,
        changes: &[RequestChange],
    ) -> Value {
        let mut native = json!({"maker": self.maker});
        if let Some(state) = state {
            native["state"] = state;
        }
        if !amended.is_empty() {
            native["amended"] = json!(amended);
        }
        if !changes.is_empty() {
            native["changes"] = json!(changes);
        }
        native
    }

    /// The instructions and the leading system messages as one, since many templates allow no more.
    pub(super) fn system(&self, addition: Option<String>) -> Option<Cow<'a, str>> {
        let leading = self.request.history.iter().map_while(|message| match message {
            Message::System(prompt) => Some(text_of(&prompt.parts)),
            _ => None,
        });
        let own = self.request.agent.instructions.as_deref().map(Cow::from);
        let additions = [self.note_on_missing_tools(), addition].into_iter().flatten();
        let texts = own.into_iter().chain(leading).chain(additions.map(Cow::from));
        texts.filter(|text| !text.trim().is_empty()).reduce(|all, next| format!("{all}\n\n{next}").into())
    }

    /// The instructions may speak of a tool that is left out, and the model must not pretend to have used it.
    fn note_on_missing_tools(&self) -> Option<String> {
        let names = Vec::from_iter(self.tools.mending.left_out.iter().map(String::as_str));
        (!names.is_empty()).then(|| format!("These tools cannot be used now: {}.", names.join(", ")))
    }

    /// The answer's format for a provider that may not enforce it, unless the instructions have it.
    pub(super) fn format_instruction(&self) -> Option<String> {
        Some(match self.format.as_ref().filter(|_| self.request.agent.output.is_none())? {
            OutputFormat::JsonObject => "Answer with one JSON object and nothing else.".into(),
            OutputFormat::JsonSchema { schema, .. } => {
                format!("Answer with JSON that fits this schema, and nothing else: {schema}")
            }
        })
    }

    /// As [`Self::format_instruction`], but only for a provider that is known to need it.
    pub(super) fn fallback_format_instruction(&self) -> Option<String> {
        let lacks_word = self.quirks.has(Quirk::JsonInWords) && self.format == Some(OutputFormat::JsonObject);
        (lacks_word || self.quirks.has(Quirk::NoJsonSchema)).then(|| self.format_instruction())?
    }

    /// The history after its leading system messages.
    pub(super) fn turns(&self, media: Media) -> Vec<Turn<'a>> {
        let history = self.request.history.iter().zip(self.send_options());
        let (mut turns, mut ids) = (Vec::new(), CallIds::default());
        for (message, options) in history.skip_while(|(message, _)| matches!(message, Message::System(_))) {
            match message {
                Message::System(prompt) if options.quirks.has(Quirk::NoLateSystem) => {
                    turns.push(Turn::User(vec![Piece::Text(as_user_text(&text_of(&prompt.parts)).into())]));
                }
                Message::System(prompt) => turns.push(Turn::System(text_of(&prompt.parts))),
                Message::User(prompt) => turns.push(Turn::User(media.pieces(&prompt.parts, &options))),
                // Several providers refuse a message with neither text nor calls.
                Message::Assistant { reply, exchanges } if reply.text.is_empty() && exchanges.is_empty() => {}
                Message::Assistant { reply, exchanges } => {
                    let (turn, attachments) =
                        self.assistant_turn(reply, exchanges, &mut ids, media, &options);
                    turns.push(Turn::Assistant(turn));
                    turns.extend((!attachments.is_empty()).then_some(Turn::User(attachments)));
                }
            }
        }
        turns
    }

    /// The names and URLs of the client's files that this provider cannot be sent.
    pub(super) fn unsendable_files(&self, media: Media) -> Vec<(&'a str, &'a str)> {
        let mut files = Vec::new();
        for (message, options) in self.request.history.iter().zip(self.send_options()) {
            let mut search = |parts: &'a [Part]| {
                files.extend(parts.iter().filter_map(|part| media.unsendable(part, &options)));
            };
            match message {
                Message::System(_) => {}
                Message::User(prompt) => search(&prompt.parts),
                Message::Assistant { exchanges, .. } => {
                    let clients = exchanges.iter().filter(|exchange| self.is_clients(&exchange.call));
                    clients.for_each(|exchange| search(&exchange.result.parts));
                }
            }
        }
        files
    }

    /// The URLs of the images that an error about an image could mean. One that this model has
    /// answered is beyond doubt, unless it is a link, which may have expired since.
    pub(super) fn images_in_doubt(&self, media: Media) -> HashSet<&'a str> {
        let mut urls = HashSet::<&str>::new();
        for turn in self.turns(media) {
            let pieces = match turn {
                Turn::System(_) => continue,
                Turn::User(pieces) => pieces,
                Turn::Assistant(turn) => {
                    if self.own_native(turn.reply).is_some() {
                        urls.retain(|url| !url.starts_with("data:"));
                    }
                    turn.calls.into_iter().flat_map(|call| call.result).collect()
                }
            };
            urls.extend(pieces.iter().filter_map(|piece| match piece {
                Piece::Image(url) => Some(*url),
                Piece::Text(_) | Piece::File { .. } => None,
            }));
        }
        urls
    }

    /// Messages that were refused once go on being sent in the form that was accepted. That spares a
    /// refusal each turn, and keeps valid the signatures that have been made over that form since.
    fn send_options(&self) -> Vec<SendOptions> {
        let amended = |native: Option<&Value>| {
            let names = native.and_then(|native| native["amended"].as_array()).into_iter().flatten();
            Quirks::default().with(names.filter_map(|name| Quirk::deserialize(name).ok()))
        };
        let mut options = SendOptions { quirks: self.quirks, given_up: Vec::new() };
        let backwards = self.request.history.iter().rev().map(|message| {
            let own = options.clone();
            match message {
                Message::System(_) => {}
                Message::User(prompt) => {
                    let before = self.request.given_up.iter().filter(|(_, next)| Arc::ptr_eq(next, prompt));
                    options.given_up.extend(before.map(|(attachment, _)| *attachment));
                }
                Message::Assistant { reply, .. } => {
                    options.quirks = options.quirks.and(amended(self.own_native(reply)));
                }
            }
            own
        });
        let mut all: Vec<_> = backwards.collect();
        all.reverse();
        all
    }

    fn is_clients(&self, call: &ToolCall) -> bool {
        self.request.toolbox.get(&call.name).is_some_and(|tool| tool.host == Host::Client)
    }

    fn own_native(&self, reply: &'a Reply) -> Option<&'a Value> {
        let native = reply.native.as_ref().filter(|native| native["maker"] == self.maker);
        native.filter(|_| reply.provider.as_deref() == Some(self.provider))
    }

    fn assistant_turn(
        &self,
        reply: &'a Reply,
        exchanges: &'a [Exchange],
        ids: &mut CallIds<'a>,
        media: Media,
        options: &SendOptions,
    ) -> (AssistantTurn<'a>, Vec<Piece<'a>>) {
        let quirks = options.quirks;
        let (own, is_waived) = (self.own_native(reply), quirks.has(Quirk::Waived));
        let replayed = own.filter(|_| !is_waived && !quirks.has(Quirk::NoThinking));
        let mut attachments = Vec::new();
        let calls = exchanges.iter().map(|Exchange { call, result }| {
            let is_clients =
                result.parts.iter().any(|part| !matches!(part, Part::Text(_))) && self.is_clients(call);
            let [pieces, following] = result_pieces(result, is_clients, media, options);
            attachments.extend(following);
            AnsweredCall {
                id: ids.assign(&call.provider_id, own.is_some(), quirks),
                name: legal_name(&call.name),
                arguments: ArgumentNames::aliased(self.tools.argument_names.get(&call.name), &call.arguments),
                state: replayed.and(call.native.as_ref()),
                result: pieces,
                is_error: result.is_error,
            }
        });
        let state = replayed.and_then(|native| native.get("state"));
        (AssistantTurn { reply, state, is_waived, calls: calls.collect() }, attachments)
    }
}

/// The format that a request asks for, with its schema as the author meant it.
pub(super) fn understood_format(request: &ModelRequest) -> Option<OutputFormat> {
    let mut format = request.agent.settings.format.clone();
    if let Some(OutputFormat::JsonSchema { schema, .. }) = &mut format {
        *schema = Schema::new(schema.take()).understood().clone();
    }
    format
}

#[derive(Default)]
struct CallIds<'a> {
    taken: HashSet<Cow<'a, str>>,
    invented: usize,
}

impl<'a> CallIds<'a> {
    /// The provider's own id where it will do, and else the next free one of ours.
    ///
    /// It depends only on the calls before it, so a growing history keeps its cached prefix.
    fn assign(&mut self, id: &'a str, is_own: bool, quirks: Quirks) -> Cow<'a, str> {
        let is_acceptable = if quirks.has(Quirk::MistralHistory) {
            id.len() == MISTRAL_ID_LEN && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        } else {
            !id.is_empty() && (is_own || (id.len() <= MAX_ID_LEN && id.chars().all(is_plain)))
        };
        let mut id = Cow::Borrowed(id);
        let mut is_free = is_acceptable && self.taken.insert(id.clone());
        while !is_free {
            self.invented += 1;
            id = format!("c{:08}", self.invented).into();
            is_free = self.taken.insert(id.clone());
        }
        id
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// A model may make up any name, but providers check the ones in a history.
fn legal_name(name: &str) -> Cow<'_, str> {
    match name.len() {
        0 => "unnamed".into(),
        ..=MAX_NAME_LEN if name.chars().all(is_plain) => name.into(),
        _ => name.chars().take(MAX_NAME_LEN).map(|c| if is_plain(c) { c } else { '_' }).collect(),
    }
}

/// A result, and the attachments that must follow it in a user's message because it has no place for them.
///
/// Only a client's attachments follow. Nobody could take back a server's, if the model turned out not to see.
fn result_pieces<'a>(
    result: &'a ToolOutput,
    is_clients: bool,
    media: Media,
    options: &SendOptions,
) -> [Vec<Piece<'a>>; 2] {
    let has_place = media.in_results && (media.in_errors || !result.is_error);
    let own = match &result.parts[..] {
        [] => vec![Piece::Text(result.to_text().into())],
        parts if has_place && !options.quirks.has(Quirk::TextResults) => media.pieces(parts, options),
        parts if is_clients => {
            let (mut texts, mut attachments) = (Vec::new(), Vec::new());
            for piece in media.pieces(parts, options) {
                match piece {
                    Piece::Text(text) => texts.push(text),
                    attachment => {
                        texts.push(FOLLOWS.into());
                        attachments.push(attachment);
                    }
                }
            }
            return [vec![Piece::Text(texts.join("\n").into())], attachments];
        }
        parts => vec![Piece::Text(text_of(parts))],
    };
    [own, Vec::new()]
}

fn text_of(parts: &[Part]) -> Cow<'_, str> {
    match parts {
        [part] => part.as_text(),
        parts => Part::join(parts).into(),
    }
}

/// A system message, for a place where only the user may speak.
pub(super) fn as_user_text(text: &str) -> String {
    format!("<system>\n{text}\n</system>")
}

/// A message's content in OpenAI's dialects.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Content<'a, P> {
    Text(Cow<'a, str>),
    Parts(Vec<P>),
}

impl<'a, P: From<Piece<'a>>> From<Vec<Piece<'a>>> for Content<'a, P> {
    fn from(mut pieces: Vec<Piece<'a>>) -> Self {
        match &mut pieces[..] {
            [Piece::Text(text)] => Self::Text(std::mem::take(text)),
            _ => Self::Parts(pieces.into_iter().map(P::from).collect()),
        }
    }
}

pub(super) fn as_json_text<S: Serializer>(arguments: &Arguments, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&serde_json::to_string(arguments).map_err(ser::Error::custom)?)
}

/// The small fields of a body, less those that are not set. Bulky ones are written from borrowed data.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
