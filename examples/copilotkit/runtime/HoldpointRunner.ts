import { AsyncLocalStorage } from "node:async_hooks";
import { HttpAgent } from "@ag-ui/client";
import { AgentRunner } from "@copilotkit/runtime/v2";

/** The `Authorization` of the request in hand. The runtime passes it on to `run` and `connect`, but not to `stop`. */
export const authorization = new AsyncLocalStorage<string | undefined>();

/**
 * Leaves threads to Holdpoint. The default runner replays its own memory on a reload, which is
 * empty after a restart and stale once a hold has been decided elsewhere.
 */
export class HoldpointRunner extends AgentRunner {
  constructor(private readonly agentUrl: string) {
    super();
  }

  run: AgentRunner["run"] = ({ agent, input }) => agent.run(input);

  connect: AgentRunner["connect"] = ({ threadId, headers }) => {
    const follower = new HttpAgent({ url: `${this.agentUrl}/connect`, headers });
    return follower.run({ threadId, runId: crypto.randomUUID(), messages: [], tools: [], context: [] });
  };

  stop: AgentRunner["stop"] = async ({ threadId, runId }) => {
    const credential = authorization.getStore();
    const reply = await fetch(`${this.agentUrl}/stop/${encodeURIComponent(threadId)}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", ...(credential && { Authorization: credential }) },
      body: JSON.stringify({ runId }),
    });
    if (!reply.ok) throw new Error(`Holdpoint answered ${reply.status}.`);
    return (await reply.json()).stopped;
  };

  // Holdpoint itself deals with a request that comes during a run.
  isRunning: AgentRunner["isRunning"] = async () => false;
}
