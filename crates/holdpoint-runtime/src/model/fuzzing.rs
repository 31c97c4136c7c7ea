//! A way in for the fuzzer.

use std::time::Duration;

use holdpoint_core::{Pinned, Toolbox};
use parking_lot::Mutex;

use super::interface::Draft;
use super::provider::Dialect;
use super::transport::Body;
use super::{anthropic, chat, responses};

#[derive(Default)]
struct Recorded(Mutex<(String, String)>);

impl Draft for Recorded {
    fn text(&self, delta: &str) {
        self.0.lock().0.push_str(delta);
    }

    fn reasoning(&self, delta: &str) {
        self.0.lock().1.push_str(delta);
    }

    fn retract(&self) -> bool {
        false
    }
}

/// Reads a provider's reply in each dialect. Panics if what was streamed is not how the reply then begins.
pub async fn read_model_reply(response: impl Fn() -> reqwest::Response) {
    check::<chat::Chat>(response()).await;
    check::<responses::Responses>(response()).await;
    check::<anthropic::Anthropic>(response()).await;
}

async fn check<D: Dialect>(response: reqwest::Response) {
    let draft = Recorded::default();
    let decoder = D::decoder(&Pinned::new(Toolbox::default()));
    if let Ok(output) = Body::new(response, Duration::MAX).decode(decoder, &draft).await {
        let (text, reasoning) = draft.0.into_inner();
        assert_eq!(output.reasoning, reasoning);
        // A refusal follows the text, and is not streamed.
        assert!(output.text.starts_with(&text), "{text:?} was streamed of {:?}", output.text);
    }
}
