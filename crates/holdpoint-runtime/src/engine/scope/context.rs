//! What a caller can have done with a conversation without starting a turn. None of it is stored.

use holdpoint_core::{Conversation, ModelFailure, Usage};

use super::admission::AdmittedScope;
use crate::engine::asker::Asker;
use crate::engine::usage;

impl AdmittedScope {
    /// Has its model summarise it, and gives the tokens that this took.
    pub async fn compact(&self, conversation: &mut Conversation) -> Result<Usage, ModelFailure> {
        let mut asker = self.asker(conversation)?;
        let result = asker.compact(conversation).await;
        let (agent, principal) = (&conversation.preamble.agent, &self.author().principal);
        usage::defer(&self.engine, usage::of_unrecorded(self.tenant(), agent, principal, asker.spent));
        result.map(|()| asker.spent.unwrap_or_default())
    }

    /// How many tokens its model would read, if nothing were compacted or cut.
    pub async fn count_tokens(&self, mut conversation: Conversation) -> Result<u64, ModelFailure> {
        self.config().policy.hide_bound_arguments(&mut conversation.preamble);
        Ok(self.asker(&conversation)?.count_tokens(&conversation).await)
    }

    fn asker(&self, conversation: &Conversation) -> Result<Asker, ModelFailure> {
        Asker::new(self.catalog(), self.tenant(), &self.author().principal, &conversation.preamble.agent)
    }
}
