// JavaScript values as the JSON that a reviewer is shown.

import { isObject, type Json } from "./calls.js";

/** A copy made of JSON's types. It throws where `JSON.stringify` would drop or change something. */
export function toJson(value: unknown): Json {
  const text = JSON.stringify(value ?? null, (name, part: unknown) => {
    if (!isShown(part))
      throw new TypeError(`${name ? `\`${name}\`` : "the value"} cannot be written as JSON`);
    return part;
  });
  return JSON.parse(text);
}

/** Whether it is the same after a trip through JSON. A `Date` is not. */
export function isPlain(value: unknown): boolean {
  return isShown(value) && (typeof value !== "object" || Object.values(value ?? {}).every(isPlain));
}

/** Whether it has a whole number that `JSON.parse` may have rounded. */
export function mayBeRounded(value: Json): boolean {
  if (typeof value === "number") return Number.isInteger(value) && !Number.isSafeInteger(value);
  return typeof value === "object" && Object.values(value ?? {}).some(mayBeRounded);
}

function isShown(value: unknown): boolean {
  if (isObject(value)) return [Object.prototype, null].includes(Object.getPrototypeOf(value));
  if (typeof value === "number") return Number.isFinite(value);
  return !["bigint", "function", "symbol"].includes(typeof value);
}
