// Schemas of a function's input, and the input that an approval stands for.

import { isDeepStrictEqual } from "node:util";
import type { Call, JsonObject } from "./calls.js";
import { isPlain, mayBeRounded, toJson } from "./values.js";

type Validation<Input> =
  { value: Input; issues?: undefined } | { issues: ReadonlyArray<{ message: string }> };

/** The part of Standard Schema that is used here. Zod, Valibot and ArkType have it. */
export interface StandardSchema<Input> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Validation<Input> | Promise<Validation<Input>>;
    readonly jsonSchema?: { readonly output: (options: { target: "draft-2020-12" }) => object };
  };
}

/** A Standard Schema, or a JSON Schema. */
export type Schema<Input> = StandardSchema<Input> | { type: "object"; [keyword: string]: unknown };

/** Lets Holdpoint reject an edit of the wrong shape while the reviewer can still correct it. */
export function jsonSchemaOf(schema?: Schema<unknown>): object | undefined {
  if (!isStandard(schema)) return schema;
  try {
    // The function gets the schema's output, in which every default is filled in.
    return schema["~standard"].jsonSchema?.output({ target: "draft-2020-12" });
  } catch {
    // JSON Schema cannot say it, so `approvedInput` is the only check.
    return undefined;
  }
}

/** The input whose JSON was approved. It throws if there is none. */
export async function approvedInput<Input>(
  original: Input,
  proposed: JsonObject,
  call: Call,
  schema?: Schema<Input>,
): Promise<Input> {
  // The caller may have changed the input while the call waited.
  if (!call.edited && isPlain(original)) return structuredClone(proposed) as Input;
  if (!call.edited && isDeepStrictEqual(toJson(original), proposed)) return original;
  const approved = call.edited ? call.arguments : proposed;
  if (mayBeRounded(approved)) throw new RangeError("a number is too large for JavaScript to hold exactly");
  if (!isStandard(schema)) {
    if (isPlain(original)) return structuredClone(approved) as Input;
    throw new TypeError("its input is not plain JSON, and it has no schema to parse one with");
  }
  const parsed = await schema["~standard"].validate(structuredClone(approved));
  if (parsed.issues) throw new TypeError(parsed.issues.map((issue) => issue.message).join("; "));
  if (!isDeepStrictEqual(toJson(parsed.value), approved)) throw new TypeError("its schema would change them");
  return parsed.value;
}

function isStandard<Input>(schema?: Schema<Input>): schema is StandardSchema<Input> {
  return schema !== undefined && "~standard" in schema;
}
