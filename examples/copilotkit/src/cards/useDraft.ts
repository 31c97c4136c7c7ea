import { useState } from "react";

const drafts = new Map<string, unknown>();

/** State that outlives its card. Every run draws the cards anew, also one whose answer was refused. */
export function useDraft<T>(key: string, initial: T): [T, (value: T) => void] {
  const [value, setValue] = useState(() => (drafts.get(key) as T | undefined) ?? initial);
  return [
    value,
    (next) => {
      drafts.set(key, next);
      setValue(next);
    },
  ];
}
