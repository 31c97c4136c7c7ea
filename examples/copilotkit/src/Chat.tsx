import type { Message } from "@ag-ui/client";
import {
  CopilotChat,
  type CopilotChatReasoningMessage,
  type CopilotChatView,
  useAgent,
  useCopilotKit,
  useDefaultRenderTool,
  useFrontendTool,
  useInterrupt,
} from "@copilotkit/react-core/v2";
import { type ReactElement, useEffect, useRef, useState } from "react";
import { z } from "zod";
import { ChatView } from "./ChatView";
import { HoldCard } from "./cards/HoldCard";
import { stopTurn } from "./connection";
import { Reply } from "./markdown";
import { Reasoning } from "./Reasoning";
import { ToolCall } from "./ToolCall";

/** What Holdpoint puts in the `metadata` of the event that ends a run. */
interface Standing {
  turn: number;
  failure?: { code: string; message: string };
  waitingToolCallIds?: string[];
}

interface Problem {
  text: string;
  canRetry?: boolean;
  canStop?: boolean;
}

/** An id means nothing to someone in a chat. */
function withoutIds(text: string): string {
  return text
    .replace(/\bhold_[0-9a-v]{24,}\b/g, "this request")
    .replace(/\bcall_[0-9a-v]{24,}\b/g, "this call");
}

export function Chat({ agentId, threadId }: { agentId: string; threadId: string }): ReactElement {
  const { copilotkit } = useCopilotKit();
  const { agent } = useAgent({ updates: [] });
  const [problem, setProblem] = useState<Problem>();
  // Why the model has not answered yet.
  const [delay, setDelay] = useState<string>();
  // The page's own calls that have no result, as after a reload. CopilotKit runs only those that it saw begin.
  const [stranded, setStranded] = useState<string[]>([]);
  // In a card's key, so that one which comes back after a refused answer starts afresh.
  const runs = useRef(0);
  // The turn that is on the page, which is the only one that Stop may end.
  const turn = useRef<number>(undefined);

  useDefaultRenderTool({ render: (call) => <ToolCall {...call} /> });

  useFrontendTool({
    name: "set_title",
    description: "Sets the title of the browser's tab.",
    parameters: z.object({ title: z.string() }),
    handler: async ({ title }) => {
      document.title = title;
      return "The title is set.";
    },
  });

  useInterrupt({
    render: ({ interrupts, resolve, cancel }) => (
      <>
        {interrupts.map((interrupt) => (
          <HoldCard
            key={`${runs.current} ${interrupt.id}`}
            interrupt={interrupt}
            // As text, so that no number is rounded on its way.
            onAnswer={(answer) => resolve(JSON.stringify(answer), interrupt.id)}
            // Dismissing a card whose hold has closed decides nothing, and shows what followed.
            onClosed={() => cancel(interrupt.id)}
          />
        ))}
      </>
    ),
  });

  useEffect(() => {
    const subscription = agent.subscribe({
      onRunInitialized: () => {
        runs.current += 1;
        turn.current = undefined;
        setProblem(undefined);
        setStranded([]);
      },
      onEvent: ({ event }) => {
        const isDelay = event.type === "CUSTOM" && event.name === "holdpoint.model_delayed";
        setDelay(isDelay ? (event.value as { message: string }).message : undefined);
      },
      onStepStartedEvent: ({ event }) => {
        turn.current = event.metadata?.holdpoint?.turn;
      },
      onRunFinishedEvent: ({ event }) => {
        const {
          turn: latest,
          failure,
          waitingToolCallIds = [],
        } = (event.metadata?.holdpoint ?? {}) as Standing;
        turn.current = latest;
        const isInTurn = failure?.code === "model_failed";
        if (failure) setProblem({ text: failure.message, canRetry: isInTurn, canStop: isInTurn });
        const isLeftToUs = event.outcome?.type === "success" && !event.outcome.pendingToolCallIds;
        setStranded(isLeftToUs ? waitingToolCallIds : []);
      },
      onCustomEvent: ({ event }) => {
        if (event.name === "holdpoint.message_refused") setProblem({ text: event.value.message });
      },
      // While a card is open the client refuses to send anything but its answer. Let Holdpoint decide.
      onRunFinalized: () => {
        agent.pendingInterrupts = [];
        setDelay(undefined);
      },
    });
    return subscription.unsubscribe;
  }, [agent]);

  function regenerate(answer: Message): void {
    const position = agent.messages.findIndex(({ id }) => id === answer.id);
    const question = agent.messages.slice(0, position).findLastIndex(({ role }) => role === "user");
    agent.setMessages(agent.messages.slice(0, question + 1));
    copilotkit.runAgent({ agent });
  }

  function editMessage({ message }: { message: Message }): void {
    const content = prompt("Your message", String(message.content));
    if (!content) return;
    const position = agent.messages.findIndex(({ id }) => id === message.id);
    agent.setMessages([...agent.messages.slice(0, position), { ...message, content } as Message]);
    copilotkit.runAgent({ agent });
  }

  /** Sends what has not arrived, tries a failed model request again, and brings back any open card. */
  function retry(): void {
    if (agent.messages.length > 0) copilotkit.runAgent({ agent });
    else location.reload();
  }

  function stop(): void {
    // Until the server has named the turn, the run's own id does.
    if (turn.current === undefined) {
      copilotkit.stopAgent({ agent });
      return;
    }
    stopTurn(agentId, threadId, turn.current).then(
      (isStopped) =>
        setProblem(isStopped ? undefined : { text: "That turn had already ended, so nothing was stopped." }),
      (error: Error) => setProblem({ text: `The turn may not have stopped. ${error.message}` }),
    );
  }

  function reportStranded(): void {
    const error = "The page was reloaded, so this call may or may not have run.";
    for (const toolCallId of stranded) {
      agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, content: error, error });
    }
    copilotkit.runAgent({ agent });
  }

  return (
    <main>
      {stranded.length > 0 && (
        <p className="problem" role="status">
          <span>The agent was waiting for this page when it closed.</span>
          <button type="button" onClick={reportStranded}>
            Go on
          </button>
        </p>
      )}
      {delay && (
        <p className="delay" role="status">
          {delay}.
        </p>
      )}
      {problem && (
        <p className="problem" role="alert">
          <span>{withoutIds(problem.text)}</span>
          {problem.canRetry && (
            <button type="button" onClick={retry}>
              Try again
            </button>
          )}
          {problem.canStop && (
            <button type="button" onClick={stop}>
              Stop the turn
            </button>
          )}
        </p>
      )}
      <div className="chat">
        <CopilotChat
          threadId={threadId}
          chatView={ChatView as typeof CopilotChatView}
          messageView={{
            assistantMessage: { onRegenerate: regenerate, markdownRenderer: Reply },
            reasoningMessage: Reasoning as unknown as typeof CopilotChatReasoningMessage,
            userMessage: { onEditMessage: editMessage },
          }}
          onStop={stop}
          labels={{ chatDisclaimerText: "Reload the page or restart the server. Open cards come back." }}
          onError={(event) =>
            setProblem("error" in event ? { text: event.error.message, canRetry: true } : undefined)
          }
        />
      </div>
    </main>
  );
}
