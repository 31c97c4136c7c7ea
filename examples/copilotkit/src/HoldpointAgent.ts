import { HttpAgent, type RunAgentInput } from "@ag-ui/client";

/** An `HttpAgent` that gets its thread back after a reload, and whose Stop reaches the server. */
export class HoldpointAgent extends HttpAgent {
  /** The run that this page began last, whose turn is the one to stop. */
  private lastRunId?: string;

  constructor(holdpointUrl: string, name: string) {
    super({ url: `${holdpointUrl}/agent/${encodeURIComponent(name)}/run` });
  }

  override run(input: RunAgentInput): ReturnType<HttpAgent["run"]> {
    this.lastRunId = input.runId;
    return super.run(input);
  }

  override connect(input: RunAgentInput): ReturnType<HttpAgent["run"]> {
    this.lastRunId = undefined;
    const follower = new HttpAgent({ url: this.route("connect"), headers: this.headers });
    follower.abortController = this.abortController;
    return follower.run(input);
  }

  /** Holdpoint ends the stream. Dropping the connection, as `HttpAgent` does, would stop nothing. */
  override abortRun(): void {
    const url = this.route(`stop/${encodeURIComponent(this.threadId)}`);
    const body = JSON.stringify({ runId: this.lastRunId });
    this.fetch(url, {
      method: "POST",
      headers: { ...this.headers, "Content-Type": "application/json" },
      body,
    }).catch(console.error);
  }

  private route(path: string): string {
    return this.url.replace(/run$/, path);
  }
}
