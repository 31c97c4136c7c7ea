export const HOLDPOINT_URL: string = import.meta.env.VITE_HOLDPOINT_URL ?? "http://127.0.0.1:8321/agui";

// An application would send its user's OIDC token. The example takes a key from the browser's storage.
const key = sessionStorage.getItem("holdpoint-key");
export const HEADERS: Record<string, string> = key ? { Authorization: `Bearer ${key}` } : {};

const RETRY_MILLISECONDS = 1000;

/** Ends this turn and no later one. Gives `false` if it had already ended. */
export async function stopTurn(agent: string, thread: string, turn: number): Promise<boolean> {
  const url = `${HOLDPOINT_URL}/agent/${encodeURIComponent(agent)}/stop/${encodeURIComponent(thread)}`;
  const headers = { ...HEADERS, "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify({ turn }) });
  if (!response.ok) throw new Error(`Holdpoint answered ${response.status}.`);
  return (await response.json()).stopped;
}

/** Gives `true` once somebody has closed a hold, also if the server restarts meanwhile. */
export async function holdCloses(id: string, signal: AbortSignal): Promise<boolean> {
  while (!signal.aborted) {
    const events = await fetch(`${HOLDPOINT_URL}/holds/${id}/closed`, { headers: HEADERS, signal })
      .then((response) => (response.ok ? response.text() : ""))
      .catch(() => "");
    if (events.includes("data:")) return true;
    await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
  }
  return false;
}
