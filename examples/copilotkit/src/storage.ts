// What a person has typed is kept with the tab, so that it outlasts a reload.

/** What the browser had no room for, which then lasts only as long as the page. */
const overflow = new Map<string, string>();

function keyOf(name: string): string {
  return JSON.stringify([new URLSearchParams(location.search).get("thread"), name]);
}

export function recall<T>(name: string, otherwise: T): T {
  return JSON.parse(sessionStorage.getItem(keyOf(name)) ?? overflow.get(name) ?? "null") ?? otherwise;
}

export function keep(name: string, value: unknown): void {
  const json = JSON.stringify(value ?? null);
  try {
    sessionStorage.setItem(keyOf(name), json);
  } catch {
    sessionStorage.removeItem(keyOf(name));
    overflow.set(name, json);
  }
}
