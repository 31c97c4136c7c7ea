import { CopilotKitProvider, type CopilotKitProviderProps } from "@copilotkit/react-core/v2";
import { createRoot } from "react-dom/client";
import { Chat } from "./Chat";
import { HEADERS, HOLDPOINT_URL } from "./connection";
import { HoldpointAgent } from "./HoldpointAgent";
import "@copilotkit/react-core/v2/styles.css";
import "./style.css";

const RUNTIME_URL: string = import.meta.env.VITE_RUNTIME_URL ?? "http://127.0.0.1:8322";

// The thread's id is all that a reload needs, so it lives in the address.
const query = new URLSearchParams(location.search);
const agentId = query.get("agent") ?? "default";
const threadId = query.get("thread") ?? crypto.randomUUID();
query.set("thread", threadId);
history.replaceState(null, "", `?${query}`);
query.delete("thread");

/** Three ways to reach Holdpoint. An application needs only one, and the last is the simplest. */
function connection(via: string | null): Partial<CopilotKitProviderProps> {
  switch (via) {
    case "http-agent":
      return { agents__unsafe_dev_only: { [agentId]: new HoldpointAgent(HOLDPOINT_URL, agentId) } };
    case "runtime":
      return { runtimeUrl: RUNTIME_URL };
    default:
      return { runtimeUrl: HOLDPOINT_URL };
  }
}

createRoot(document.getElementById("root") as HTMLElement).render(
  <CopilotKitProvider
    {...connection(query.get("via"))}
    headers={HEADERS}
    agentId={agentId}
    enableInspector={false}
  >
    <header>
      <h1>Holdpoint</h1>
      <a href={`?${query}`}>New chat</a>
    </header>
    <Chat agentId={agentId} threadId={threadId} />
  </CopilotKitProvider>,
);
