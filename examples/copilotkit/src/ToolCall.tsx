import { useAgent } from "@copilotkit/react-core/v2";
import type { ReactElement } from "react";
import { show } from "./exact";

export function ToolCall({ toolCallId, name }: { toolCallId: string; name: string }): ReactElement {
  const { messages } = useAgent().agent;
  // The text that the server sent, since CopilotKit's parsed `parameters` may have been rounded.
  const call = messages
    .flatMap((each) => (each.role === "assistant" && each.toolCalls) || [])
    .find(({ id }) => id === toolCallId);
  // CopilotKit makes up a result for each answer to a card, even one that never arrives. Holdpoint's have this id.
  const result = messages
    .filter((each) => each.role === "tool")
    .find((each) => each.toolCallId === toolCallId && each.id.startsWith("result_"));
  // A call that was denied, stopped or failed has an error.
  const state = !result
    ? "No result yet"
    : result.error || result.metadata?.holdpoint?.isError
      ? "Closed"
      : "Done";
  return (
    <div className="call" data-state={state}>
      <code className="call-name">{name}</code>
      <span className="call-arguments">{show(call?.function.arguments ?? "")}</span>
      <span className="call-state">{state}</span>
      {result && <samp>{show(result.content)}</samp>}
    </div>
  );
}
