import type { AgentSubscriber, Message } from "@ag-ui/client";
import { CopilotChatView, type CopilotChatViewProps, useAgent } from "@copilotkit/react-core/v2";
import { type ReactElement, useEffect, useEffectEvent } from "react";

/** The stock view, but a message that Holdpoint did not take goes back into the box. */
export function ChatView(props: CopilotChatViewProps): ReactElement {
  const { agent } = useAgent({ updates: [] });

  const giveBack = useEffectEvent((dropped: Message[]) => {
    const texts = [...dropped.map(({ content }) => content), props.inputValue];
    if (dropped.length > 0) props.onInputChange?.(texts.filter(Boolean).join("\n"));
  });

  useEffect(() => {
    const subscriber: AgentSubscriber = {
      onRunFinishedEvent: ({ input, messages }) => {
        // Whatever came from the server has its metadata.
        const typed = input.messages.filter((each) => each.role === "user" && !each.metadata?.holdpoint);
        giveBack(typed.filter(({ id }) => !messages.some((kept) => kept.id === id)));
      },
    };
    return agent.subscribe(subscriber).unsubscribe;
  }, [agent]);

  return <CopilotChatView {...props} />;
}
