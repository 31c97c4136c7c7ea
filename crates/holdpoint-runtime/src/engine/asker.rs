//! Asks a model for a reply that fits its window. The core plans each compaction, and this has it summarised.

use std::sync::Arc;

use holdpoint_core::{
    Agent, Compacted, CompactionPlan, Conversation, CutOff, Digest, FailureKind, Material, ModelFailure,
    ModelOutput, ModelRequest, Usage,
};

use super::catalog::Catalog;
use super::context_memory::ContextMemory;
use crate::model::{Draft, Model, Window};

/// A request this small fits any model, so nobody is asked for a window.
const SMALL_REQUEST: usize = 400;

/// The most of a window that is kept free for a reply, unless the agent allows a longer one.
const MAX_RESERVE: usize = 32_000;

const NO_SUMMARY: &str = "the model gave no summary";

/// What came of asking.
pub(super) struct Answer {
    pub(super) compactions: Vec<Compacted>,
    /// `None` if a summary has been made, which is stored before anything else is asked.
    pub(super) reply: Option<ModelOutput>,
}

pub(super) struct Asker {
    model: Arc<dyn Model>,
    memory: Arc<ContextMemory>,
    agent: Arc<Agent>,
    /// The tenant and the model. What one tenant's requests teach does not bind another's.
    key: Digest,
    principal: String,
    window: Option<Window>,
    /// The most tokens, by estimate, that a request may have.
    limit: Option<usize>,
    /// The limit that refusals suggest. Other threads get it only once a smaller request has been answered.
    lesson: Option<usize>,
    /// What its summaries have taken.
    pub(super) spent: Option<Usage>,
}

impl Asker {
    pub(super) fn new(
        catalog: &Catalog,
        tenant: &str,
        principal: &str,
        agent: &Arc<Agent>,
    ) -> Result<Self, ModelFailure> {
        let model = catalog.model(&agent.provider).ok_or_else(|| {
            let problem = format!("the provider {:?} is no longer configured", agent.provider);
            ModelFailure::new(FailureKind::Unavailable, problem)
        })?;
        Ok(Self {
            model,
            memory: catalog.context_memory.clone(),
            agent: agent.clone(),
            key: Digest::of_serialized(&(tenant, &agent.provider, &agent.model)).expect("they are strings"),
            principal: principal.into(),
            window: None,
            limit: None,
            lesson: None,
            spent: None,
        })
    }

    /// A compaction comes only with a reply if it has no summary, or makes room for a message that may be too
    /// long. So neither an outage nor a refused message costs a conversation anything.
    pub(super) async fn reply(
        &mut self,
        mut conversation: Conversation,
        draft: &dyn Draft,
    ) -> Result<Answer, ModelFailure> {
        self.find_limit(&conversation).await;
        let (mut compactions, mut refused, mut is_makeshift) = (Vec::new(), None, false);
        loop {
            if let Some(plan) = conversation.plan(self.limit) {
                let is_summarised = plan.material.is_some();
                let Some((compacted, failure)) = self.complete(plan).await? else { continue };
                conversation.apply(&compacted);
                // The next request may get its summary, so neither these excerpts nor what builds on them is kept.
                is_makeshift |= failure.as_ref().is_some_and(may_pass);
                if is_makeshift {
                    continue;
                }
                compactions.push(compacted);
                let may_not_fit = self.limit.is_some_and(|limit| conversation.new_message_exceeds(limit / 2));
                if is_summarised && failure.is_none() && !may_not_fit {
                    self.remember_lesson();
                    return Ok(Answer { compactions, reply: None });
                }
                continue;
            }
            let request = conversation.request(self.limit);
            if let Some((_, failure)) = refused.take().filter(|(size, _)| request.estimated_tokens() >= *size)
            {
                return Err(failure);
            }
            match self.send(&request, draft).await {
                Ok(output) => {
                    self.remember_lesson();
                    return Ok(Answer { compactions, reply: Some(output) });
                }
                Err(failure) if failure.is_overflow() && !conversation.may_overflow() && draft.retract() => {
                    // The rest is too small a part of the request to be the cause.
                    if conversation.new_message_exceeds(request.estimated_tokens() / 4 * 3) {
                        return Err(failure);
                    }
                    self.lower_limit(&request, &failure)?;
                    refused = Some((request.estimated_tokens(), failure));
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Summarises a whole conversation for a client, which loses nothing if that fails.
    pub(super) async fn compact(&mut self, conversation: &mut Conversation) -> Result<(), ModelFailure> {
        self.find_limit(conversation).await;
        while let Some(plan) = conversation.plan_whole(self.limit) {
            if let Some((compacted, failure)) = self.complete(plan).await? {
                conversation.apply(&compacted);
                failure.map_or(Ok(()), Err)?;
                self.remember_lesson();
                break;
            }
        }
        Ok(())
    }

    /// The provider's count if it gives one, and else our estimate.
    pub(super) async fn count_tokens(&self, conversation: &Conversation) -> u64 {
        let request = conversation.whole_request();
        self.model.count_tokens(&request).await.unwrap_or_else(|| request.estimated_tokens() as u64)
    }

    async fn find_limit(&mut self, conversation: &Conversation) {
        if conversation.is_larger_than(SMALL_REQUEST) {
            self.window = self.model.window(&self.agent.model).await;
            let of_window = self.window.map(|window| limit_within(window.tokens, &self.agent));
            self.limit = of_window.into_iter().chain(self.memory.limit(self.limit_key())).min();
        }
    }

    /// What was learned under one window says nothing about another.
    fn limit_key(&self) -> Digest {
        Digest::of_serialized(&(self.key, self.window.map(|window| window.tokens))).expect("it has no map")
    }

    fn remember_lesson(&self) {
        if let Some(limit) = self.lesson {
            self.memory.lower_limit(self.limit_key(), limit);
        }
    }

    /// Gives the compaction, and why it has no summary. With `None`, it must be planned again under a lower limit.
    async fn complete(
        &mut self,
        mut plan: CompactionPlan,
    ) -> Result<Option<(Compacted, Option<ModelFailure>)>, ModelFailure> {
        let mut failure = None;
        while let Some(material) = plan.material.as_mut().filter(|_| failure.is_none())
            && let Some(request) = material.next_request()
        {
            match self.summarise(material, &request).await {
                Ok(()) => {}
                Err(stop) if stop.kind == FailureKind::SafetyStop => return Err(stop),
                Err(refusal) if refusal.is_overflow() && self.can_shrink(&request) => {
                    self.lower_limit(&request, &refusal)?;
                    return Ok(None);
                }
                Err(other) => failure = Some(other),
            }
        }
        let cause = failure.as_ref().map(|failure| failure.message.clone());
        Ok(Some((plan.finish(cause), failure)))
    }

    async fn summarise(
        &mut self,
        material: &mut Material,
        request: &ModelRequest,
    ) -> Result<(), ModelFailure> {
        let key = Digest::of_serialized(&(self.key, &self.principal, &request.history));
        let place = self.memory.summary(key.expect("messages have only string keys"));
        let ask = async {
            let output = self.send(request, &Unseen).await?;
            *self.spent.get_or_insert_default() += output.usage.unwrap_or_default();
            if output.text.trim().is_empty()
                || output.is_refusal
                || output.cut_off == Some(CutOff::ContentFilter)
            {
                return Err(ModelFailure::new(FailureKind::Unavailable, NO_SUMMARY));
            }
            Ok(material.shorten(&output.text))
        };
        let summary = place.get_or_try_init(|| ask).await?;
        material.advance(summary);
        Ok(())
    }

    /// Refuses in the provider's place, if that would drop a part of the request without a word.
    async fn send(&self, request: &ModelRequest, draft: &dyn Draft) -> Result<ModelOutput, ModelFailure> {
        let Some(Window { tokens: window, .. }) = self.window.filter(|window| window.truncates) else {
            return self.model.reply(request, draft).await;
        };
        let size = request.estimated_tokens();
        if size > window as usize {
            return Err(self.too_long(size, window));
        }
        let output = self.model.reply(request, draft).await?;
        let read = output.usage.map_or(0, |usage| usage.input as usize);
        // Its tokenizer or its template takes more than the estimate, and no refusal will say so.
        if read > size && size > window as usize / 4 {
            self.memory.lower_limit(self.limit_key(), limit_within(window, &Agent::default()) * size / read);
        }
        if read >= window as usize { Err(self.too_long(read, window)) } else { Ok(output) }
    }

    fn too_long(&self, size: usize, window: u32) -> ModelFailure {
        let Agent { provider, model, .. } = &*self.agent;
        let problem = format!(
            "the request has about {size} tokens, and the provider `{provider}` gives `{model}` a context window of \
             {window} and would drop the rest; send a shorter message or fewer tools, or start Ollama with a larger \
             OLLAMA_CONTEXT_LENGTH"
        );
        ModelFailure {
            code: Some(ModelFailure::OVERFLOW.into()),
            ..ModelFailure::new(FailureKind::Rejected, problem)
        }
    }

    fn can_shrink(&self, request: &ModelRequest) -> bool {
        self.limit.unwrap_or(usize::MAX).min(request.estimated_tokens()) > 2 * SMALL_REQUEST
    }

    /// Learns from a refusal. It gives the failure back if no shorter history could help.
    fn lower_limit(&mut self, refused: &ModelRequest, failure: &ModelFailure) -> Result<(), ModelFailure> {
        let (size, output) = (refused.estimated_tokens(), refused.agent.settings.max_output_tokens);
        if failure
            .window
            .zip(self.agent.settings.max_output_tokens)
            .is_some_and(|(window, most)| most >= window)
        {
            return Err(failure.clone());
        }
        let stated = failure.window.map(|window| limit_within(window, &Agent::default()));
        // An image or a long reply may have been the cause, and then the size says nothing about other requests.
        let is_telling =
            refused.is_all_text() && size > 2 * SMALL_REQUEST && output.unwrap_or(0) as usize <= size / 2;
        // The estimate may be half of the provider's count. A number beyond that is not what refused the request.
        let most = 2 * size + output.unwrap_or(0) as usize;
        let credible = stated.filter(|_| failure.window.is_some_and(|window| most > window as usize));
        self.lesson = [self.lesson, credible, is_telling.then_some(size / 4 * 3)].into_iter().flatten().min();
        let guessed = size.min(self.limit.unwrap_or(size)) / 4 * 3;
        let limit = guessed.min(stated.unwrap_or(guessed));
        self.limit = Some(limit);
        let Agent { provider, model, .. } = &*self.agent;
        tracing::info!(
            provider,
            model,
            limit,
            "a request overflowed its model's window, so it is made smaller"
        );
        Ok(())
    }
}

/// Whether a summary failed from a rate limit or an outage.
fn may_pass(failure: &ModelFailure) -> bool {
    matches!(failure.kind, FailureKind::RateLimited | FailureKind::Unavailable)
        && failure.message != NO_SUMMARY
}

/// What a window leaves for a request, beside the reply and the error of the estimate.
fn limit_within(window: u32, agent: &Agent) -> usize {
    let (window, output) = (window as usize, agent.settings.max_output_tokens.unwrap_or(0) as usize);
    window - (window / 4).min(MAX_RESERVE).max(output.min(window / 2))
}

/// No client is shown a summary as it is written.
struct Unseen;

impl Draft for Unseen {
    fn text(&self, _: &str) {}

    fn reasoning(&self, _: &str) {}

    fn retract(&self) -> bool {
        true
    }
}
