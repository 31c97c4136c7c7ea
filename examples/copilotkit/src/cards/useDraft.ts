import { useState } from "react";
import { keep, recall } from "../storage";

/** State that outlives its card and a reload. Every run draws the cards anew, also one whose answer was refused. */
export function useDraft<T>(key: string, initial: T): [T, (value: T) => void] {
  const [value, setValue] = useState(() => recall(key, initial));
  return [
    value,
    (next) => {
      keep(key, next);
      setValue(next);
    },
  ];
}
