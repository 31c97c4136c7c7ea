import type { AgentSubscriber, Message } from "@ag-ui/client";
import { CopilotChatView, type CopilotChatViewProps, useAgent } from "@copilotkit/react-core/v2";
import { type ReactElement, useCallback, useEffect, useEffectEvent, useRef } from "react";
import { keep, recall } from "./storage";

/** The stock view, but typed text is never lost: what Holdpoint did not take goes back into the box. */
export function ChatView(props: CopilotChatViewProps): ReactElement {
  const { agent } = useAgent({ updates: [] });
  const queued = useRef<{ text: string }[]>([]);

  const type = useEffectEvent((text: string) => props.onInputChange?.(text));

  /** `kept` is what the thread has. */
  const giveBack = useEffectEvent((kept: readonly Message[]) => {
    const dropped = recall<Message[]>("unconfirmed", []).filter(
      ({ id }) => !kept.some((each) => each.id === id),
    );
    keep("unconfirmed", []);
    const texts = [...dropped.map(({ content }) => content), props.inputValue];
    if (dropped.length > 0) type(texts.filter(Boolean).join("\n"));
  });

  /** CopilotKit empties the box at once, but keeps the text only in memory until the run before it has ended. */
  async function submit(text: string): Promise<void> {
    const submission = { text };
    setQueued([...queued.current, submission]);
    await props.onSubmitMessage?.(text);
    // If it never ran, CopilotKit has put it back in the box.
    setQueued(queued.current.filter((each) => each !== submission));
  }

  const setQueued = useCallback((submissions: { text: string }[]) => {
    queued.current = submissions;
    keep(
      "queued",
      submissions.map(({ text }) => text),
    );
  }, []);

  useEffect(() => {
    type([...recall<string[]>("queued", []), recall("draft", "")].filter(Boolean).join("\n"));
    keep("queued", []);
  }, []);
  useEffect(() => keep("draft", props.inputValue), [props.inputValue]);

  useEffect(() => {
    let isSending = false;
    const subscriber: AgentSubscriber = {
      onRunInitialized: ({ input }) => {
        // Whatever came from the server has its metadata.
        const typed = input.messages.filter((each) => each.role === "user" && !each.metadata?.holdpoint);
        const earlier = recall<Message[]>("unconfirmed", []).filter(
          ({ id }) => !typed.some((each) => each.id === id),
        );
        keep("unconfirmed", [...earlier, ...typed]);
        isSending = typed.length > 0;
        if (isSending && typed.at(-1)?.content === queued.current[0]?.text)
          setQueued(queued.current.slice(1));
      },
      // After a reload, the run that is being followed may last long. CopilotKit begins with an empty snapshot of its own.
      onMessagesSnapshotEvent: ({ event }) => {
        if (!isSending && event.messages.length > 0) giveBack(event.messages);
      },
      onRunFinishedEvent: ({ messages }) => giveBack(messages),
      // A thread whose first message never arrived does not exist, so connecting to it gives no event.
      onRunFinalized: ({ messages }) => {
        if (messages.length === 0) giveBack([]);
      },
    };
    return agent.subscribe(subscriber).unsubscribe;
  }, [agent, setQueued]);

  return <CopilotChatView {...props} onSubmitMessage={props.onSubmitMessage && submit} />;
}
