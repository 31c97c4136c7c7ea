// Responses clients that send one request, with their retries as they come.

import { createOpenAI } from "@ai-sdk/openai";
import { generateText, streamText } from "ai";
import OpenAI from "openai";
import { serve } from "./serve.js";

/** Gives `{ text }`, or `{ error }` with its message. */
async function outcome(answer) {
  try {
    return { text: await answer() };
  } catch (error) {
    return { error: error.message };
  }
}

function openai({ baseURL, streams }) {
  const { responses } = new OpenAI({ baseURL, apiKey: "unused" });
  const request = { model: "default", input: "Pay." };
  return outcome(async () => {
    const response = await (streams ? responses.stream(request).finalResponse() : responses.create(request));
    return response.output_text;
  });
}

function aiSdk({ baseURL, streams, store, streamRetries }) {
  const errors = [];
  return outcome(async () => {
    const result = await (streams ? streamText : generateText)({
      model: createOpenAI({ baseURL, apiKey: "unused" }).responses("default"),
      prompt: "Pay.",
      providerOptions: { openai: { store } },
      streamRetries,
      onError: ({ error }) => errors.push(error),
    });
    const text = await Promise.resolve(result.text).catch((error) => errors.push(error));
    if (errors.length > 0) throw errors[0];
    return text;
  });
}

// The AI SDK would print its warnings among the replies.
globalThis.AI_SDK_LOG_WARNINGS = false;

serve({ openai, aiSdk });
