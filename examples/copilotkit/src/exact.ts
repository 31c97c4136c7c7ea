// What a person approves must be what they read, digit for digit and letter for letter.

declare global {
  interface JSON {
    /** Browsers have it from 2025. `JSON.stringify` writes such a value as its text. */
    rawJSON?(text: string): unknown;
  }
}

const INVISIBLE = /(?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
/** The spaces of typography, and the joiners and selectors that follow an emoji or a letter of another script. */
const TYPOGRAPHY =
  /([\u00a0\u202f\u3000]|(?<=[^\p{ASCII}\p{C}\p{Default_Ignorable_Code_Point}])(?:\ufe0f\u200d?|\u200c|\u200d))/u;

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

/** Like `show`, but it leaves alone what ordinary writing needs. */
export function showProse(text: string): string {
  const pieces = text.replaceAll("\r\n", "\n").split(TYPOGRAPHY);
  return pieces.map((piece, index) => (index % 2 === 0 ? show(piece) : piece)).join("");
}
