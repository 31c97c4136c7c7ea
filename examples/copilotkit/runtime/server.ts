// CopilotKit's Node runtime in front of Holdpoint, for applications that already have one.

import { createServer } from "node:http";
import { HttpAgent } from "@ag-ui/client";
import { CopilotRuntime } from "@copilotkit/runtime/v2";
import { createCopilotNodeListener } from "@copilotkit/runtime/v2/node";
import { authorization, HoldpointRunner } from "./HoldpointRunner";

const {
  HOLDPOINT_URL = "http://127.0.0.1:8321/agui",
  AGENT = "default",
  ORIGIN = "http://localhost:5173",
  PORT = "8322",
} = process.env;

// The runtime reports its use to CopilotKit unless it is told not to.
process.env.COPILOTKIT_TELEMETRY_DISABLED ??= "true";

const agentUrl = `${HOLDPOINT_URL}/agent/${AGENT}`;
const runtime = new CopilotRuntime({
  agents: { [AGENT]: new HttpAgent({ url: `${agentUrl}/run` }) },
  runner: new HoldpointRunner(agentUrl),
});

const listener = createCopilotNodeListener({ runtime, cors: { origin: ORIGIN } });

createServer((request, response) =>
  authorization.run(request.headers.authorization, listener, request, response),
).listen(Number(PORT), "127.0.0.1", () =>
  console.log(`The runtime is listening on http://127.0.0.1:${PORT}`),
);
