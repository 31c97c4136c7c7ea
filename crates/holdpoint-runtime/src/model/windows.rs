//! Finds how many tokens a provider's models can read.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::fault::Fault;
use super::interface::Window;
use super::transport::{LISTING_TIMEOUT, Transport};
use crate::config::{ContextWindows, Preset, ProviderSettings};

/// Where a list of models has each one's window: at vLLM, llama.cpp, Anthropic, OpenRouter, Mistral and Groq.
const FIELDS: [&str; 6] = [
    "/max_model_len",
    "/meta/n_ctx",
    "/max_input_tokens",
    "/context_length",
    "/max_context_length",
    "/context_window",
];

/// What an Ollama that does not say gives a model, unless it is told otherwise.
const OLLAMA_DEFAULT: u32 = 4096;

/// How long an answer holds. Ollama would not tell us of a change by refusing, so it is asked more often.
const LIFETIME: Duration = Duration::from_secs(3600);
const OLLAMA_LIFETIME: Duration = Duration::from_secs(10);

/// Clients choose the names of models, so what is kept for each needs a bound.
const REMEMBERED_MODELS: NonZeroUsize = NonZeroUsize::new(256).expect("it is not zero");

/// An answer and when it lapses. Requests that come together share one look-up.
type Answer = Arc<OnceCell<(Option<Window>, Instant)>>;

pub(super) struct Windows {
    configured: ContextWindows,
    preset: Option<&'static str>,
    load_timeout: Duration,
    found: Mutex<LruCache<String, Answer>>,
}

impl Windows {
    pub(super) fn new(settings: &ProviderSettings) -> Self {
        Self {
            configured: settings.context_window.clone(),
            preset: settings.preset.map(|preset| preset.name),
            load_timeout: settings.idle_timeout,
            found: Mutex::new(LruCache::new(REMEMBERED_MODELS)),
        }
    }

    /// `listing` is the path of the provider's list of models.
    pub(super) async fn of(&self, model: &str, transport: &Transport, listing: &str) -> Option<Window> {
        let answer = self.answer(model);
        let look_up = || async {
            let (window, lifetime) = self.look_up(model, transport, listing).await;
            (window, Instant::now() + lifetime)
        };
        let found = answer.get_or_init(look_up).await.0;
        match (self.configured.of(model), found) {
            // No setting of ours makes Ollama read more.
            (Some(tokens), Some(found)) if found.truncates => {
                Some(Window { tokens: tokens.min(found.tokens), ..found })
            }
            (Some(tokens), _) => Some(Window { tokens, truncates: self.is_ollama() }),
            (None, found) => found,
        }
    }

    fn is_ollama(&self) -> bool {
        self.preset == Some(Preset::OLLAMA.name)
    }

    fn answer(&self, model: &str) -> Answer {
        let mut found = self.found.lock();
        let answer = found.get_or_insert_mut_ref(model, Answer::default);
        if answer.get().is_some_and(|(_, until)| *until <= Instant::now()) {
            *answer = Answer::default();
        }
        answer.clone()
    }

    /// Gives the answer, and how long it holds.
    async fn look_up(&self, model: &str, transport: &Transport, listing: &str) -> (Option<Window>, Duration) {
        if self.is_ollama() {
            return self.ask_ollama(model, transport).await;
        }
        let started = Instant::now();
        let list = transport.fetch(transport.url(listing), None, LISTING_TIMEOUT).await;
        let is_away = list.as_ref().is_err_and(|fault| fault.retry_after.is_some());
        let list = list.unwrap_or_default();
        let mut models = list.get("data").unwrap_or(&list).as_array().into_iter().flatten();
        let entry = models.find(|entry| entry["id"] == model).unwrap_or(&Value::Null);
        match FIELDS.iter().find_map(|field| tokens(entry.pointer(field)?)) {
            Some(tokens) => (Some(Window { tokens, truncates: false }), LIFETIME),
            // It is asked again soon, unless asking is slow.
            None if is_away => (None, started.elapsed() * 100),
            // Ollama is often set up by its URL alone.
            None if self.preset.is_none() && running_models(transport).await.is_ok() => {
                self.ask_ollama(model, transport).await
            }
            None => (None, LIFETIME),
        }
    }

    /// Ollama chooses a window as it loads a model, so this has it loaded as the request itself would.
    async fn ask_ollama(&self, model: &str, transport: &Transport) -> (Option<Window>, Duration) {
        let load = Some(json!({ "model": model }));
        let running = async {
            transport.fetch(transport.url_beside_v1("api/generate"), load, self.load_timeout).await?;
            running_models(transport).await
        };
        let Ok(running) = running.await else { return (None, Duration::ZERO) };
        let names = [model.to_owned(), format!("{model}:latest")];
        let is_it = |entry: &&Value| {
            entry["name"].as_str().is_some_and(|name| names.iter().any(|own| own.eq_ignore_ascii_case(name)))
        };
        // One that runs in Ollama's cloud is not listed, and refuses what it cannot read.
        let tokens = running
            .iter()
            .find(is_it)
            .map(|entry| tokens(&entry["context_length"]).unwrap_or(OLLAMA_DEFAULT));
        (tokens.map(|tokens| Window { tokens, truncates: true }), OLLAMA_LIFETIME)
    }
}

async fn running_models(transport: &Transport) -> Result<Vec<Value>, Fault> {
    let answer = transport.fetch(transport.url_beside_v1("api/ps"), None, LISTING_TIMEOUT).await?;
    answer["models"].as_array().cloned().ok_or_else(|| Fault::lasting("is not Ollama"))
}

fn tokens(value: &Value) -> Option<u32> {
    u32::try_from(value.as_u64()?).ok().filter(|&tokens| tokens > 0)
}
