// What a person approves must be what they read, digit for digit and letter for letter.

declare global {
  interface JSON {
    /** Browsers have it from 2025. `JSON.stringify` writes such a value as its text. */
    rawJSON?(text: string): unknown;
  }
}

const INVISIBLE = /(?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;

/** Like `JSON.parse`, which would turn 1234567890123456789 into 1234567890123456800. */
export function parseExactly(text: string): unknown {
  return JSON.parse(text, (_key, value: unknown, context?: { source: string }) => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    if (!JSON.rawJSON || !context) throw new Error("This browser would round a large number.");
    return JSON.rawJSON(context.source);
  });
}

/** JSON for a person to read or edit, with escapes for the characters that hide or reorder text. */
export function toJson(value: unknown): string {
  const escapeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, 2).replace(INVISIBLE, (found) =>
    found.split("").map(escapeUnit).join(""),
  );
}

/** A value for a person to read, with such characters spelled out. */
export function show(value: unknown): string {
  if (typeof value !== "string") return toJson(value);
  const number = (found: string) => found.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
  return value.replace(INVISIBLE, (found) => `⟦U+${number(found)}⟧`);
}
