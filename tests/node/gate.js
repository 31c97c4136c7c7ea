// The JavaScript half of tests/harness/outside_clients.py.

import http from "node:http";
import { connect } from "node:net";
import { Readable } from "node:stream";
import { createMCPClient } from "@ai-sdk/mcp";
import { createOpenAI } from "@ai-sdk/openai";
import * as mcp2 from "@modelcontextprotocol/client";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as Transport1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";
import { serve } from "./serve.js";

const { Holdpoint } = await import(process.env.SDK_UNDER_TEST);
const INFO = { name: "tests", version: "1" };
const PAYMENT = z.object({ to: z.string(), amount: z.int().default(50) });

async function runAiSdk({ modelUrl, name = "pay", args }, tools, abortSignal) {
  const { text } = await generateText({
    model: createOpenAI({ baseURL: modelUrl, apiKey: "unused" }).chat("scripted"),
    prompt: JSON.stringify({ name, arguments: JSON.stringify(args) }),
    tools,
    stopWhen: stepCountIs(2),
    abortSignal,
  });
  return text;
}

// Through the SDK

async function pay(relay, input) {
  const reply = await fetch(relay, {
    method: "POST",
    body: JSON.stringify({ name: "pay", arguments: input }),
  });
  return (await reply.json()).content[0].text;
}

function holdpointOf({ url, apiKey, options }) {
  return new Holdpoint("shop", { url, apiKey, ...options });
}

function aiSdk(order) {
  const about = { description: "Send money.", schema: PAYMENT };
  const execute = holdpointOf(order).gate("pay", (input) => pay(order.relay, input), about);
  return runAiSdk(order, { pay: tool({ inputSchema: PAYMENT, execute }) });
}

const INPUTS = {
  date: (args) => ({ ...args, on: new Date(0) }),
  map: (args) => ({ ...args, extra: new Map([["hidden", 1]]) }),
  nan: (args) => ({ ...args, amount: Number.NaN }),
};
const SCHEMAS = {
  dated: PAYMENT.extend({ on: z.coerce.date() }),
  doubling: PAYMENT.extend({ amount: z.int().transform((amount) => amount * 2) }),
};
const ENDINGS = {
  map: () => new Map(),
  huge: () => "x".repeat(100_000),
  day: (_, input) => input.on.toISOString(),
  async *stream(paid) {
    yield "paying";
    yield paid;
  },
  throws: () => Promise.reject(new RangeError("the receipt is lost")),
  nests: (_, input, holdpoint) => holdpoint.run("pay", { ...input, amount: 1000 }, () => "inner"),
};
const running = new Map();

/** A plain function. `input`, `schema` and `ending` name the ways in which it may be awkward. */
async function plain(order) {
  const { args, input, schema, ending, runId, key, messages, handle } = order;
  const holdpoint = holdpointOf(order);
  const execute = async (approved) => {
    const paid = await pay(order.relay, approved);
    return ending ? ENDINGS[ending](paid, approved, holdpoint) : paid;
  };
  const given = input ? INPUTS[input](args) : args;
  const aborter = new AbortController();
  running.set(handle, { given, aborter });
  const preview = order.previewed && (async ({ to }) => ({ ann: { has: 70 } })[to].has);
  const options = { schema: SCHEMAS[schema], runId, preview, key: key && (() => key) };
  const gated = holdpoint.gate("pay", execute, options);
  const output = await gated(given, { toolCallId: "call_0", messages, abortSignal: aborter.signal });
  return typeof output === "string" ? output : JSON.stringify(output);
}

/** How each unusual use of the SDK ends. */
async function unusual(order) {
  const holdpoint = holdpointOf(order);
  const gate = (execute, options) => holdpoint.gate("pay", execute, options);
  function* lazy() {
    yield "ran";
  }
  function owner() {
    return this.owner;
  }
  const uses = {
    stream: async () => (await (await gate(() => Readable.from(["a", "b"]))(order.args)).toArray()).join(""),
    body: async () => new Response(await gate(() => new Response("ab").body)(order.args)).text(),
    method: () => ({ owner: "ann", pay: gate(owner) }).pay(order.args),
    generator: () => gate(lazy),
    wrappedGenerator: () => gate(() => lazy())(order.args),
    noName: () => holdpoint.gate(owner),
    fixedKey: () => gate(owner, { key: "order-1" }),
    noKey: () => gate(owner, { key: () => undefined })(order.args),
    twoKeys: () => gate(owner, { key: () => "order-1", runId: "a" }),
    wait: () => new Holdpoint("shop", { ...order, waitMs: "60000" }),
    retry: () => new Holdpoint("shop", { ...order, retryForMs: -1 }),
    port: () => new Holdpoint("shop", { ...order, url: "http://127.0.0.1:83z1" }),
  };
  const endings = {};
  for (const [name, use] of Object.entries(uses)) endings[name] = await told(use)();
  return endings;
}

/** The process's HTTP requests go to `port`, as NODE_USE_ENV_PROXY makes them in later versions. */
async function fromEnvironmentBehindProxy({ env, port, ...order }) {
  const usual = http.globalAgent;
  http.globalAgent = Object.assign(new http.Agent(), { createConnection: () => connect(port, "127.0.0.1") });
  Object.assign(process.env, env);
  try {
    return await plain({ ...order, url: undefined, apiKey: undefined });
  } finally {
    http.globalAgent = usual;
    for (const name of Object.keys(env)) delete process.env[name];
  }
}

// Through the gateway

// Like a real agent, a client stays connected after a timeout.
const connected = [];

async function callTool(client, Transport, { url, apiKey }, call) {
  const requestInit = { headers: { authorization: `Bearer ${apiKey}` } };
  await client.connect(new Transport(new URL(url), { requestInit }));
  connected.push(client);
  return (await call()).content.map((part) => part.text).join("\n");
}

function mcpSdk1(order) {
  const client = new Client1(INFO);
  const { name, args, timeoutMs: timeout } = order;
  return callTool(client, Transport1, order, () =>
    client.callTool({ name, arguments: args }, undefined, { timeout }),
  );
}

function mcpClient2(order) {
  const client = new mcp2.Client(INFO, { versionNegotiation: order.versionNegotiation });
  const { name, args, timeoutMs: timeout } = order;
  const call = () => client.callTool({ name, arguments: args }, { timeout });
  return callTool(client, mcp2.StreamableHTTPClientTransport, order, call);
}

async function aiSdkMcp(order) {
  const headers = { authorization: `Bearer ${order.apiKey}` };
  const client = await createMCPClient({ transport: { type: "http", url: order.url, headers } });
  connected.push(client);
  return runAiSdk(order, await client.tools(), order.timeoutMs && AbortSignal.timeout(order.timeoutMs));
}

/** Gives what the client gives, or `raised NAME: MESSAGE`. */
function told(client) {
  return async (order) => {
    try {
      return await client(order);
    } catch (error) {
      return `raised ${error.name}: ${error.message}`;
    }
  };
}

// The AI SDK would print its warnings among the replies.
globalThis.AI_SDK_LOG_WARNINGS = false;

const clients = { aiSdk, plain, unusual, fromEnvironmentBehindProxy, mcpSdk1, mcpClient2, aiSdkMcp };
serve({
  ...Object.fromEntries(Object.entries(clients).map(([name, client]) => [name, told(client)])),
  disconnect: () => Promise.allSettled(connected.splice(0).map((client) => client.close())).then(() => null),
  abort: ({ handle }) => running.get(handle).aborter.abort(),
  change: ({ handle, to }) => Object.assign(running.get(handle).given, to),
});
