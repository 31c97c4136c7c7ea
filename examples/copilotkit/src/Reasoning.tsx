import type { ReactElement } from "react";
import { showProse } from "./exact";

/** As plain text, since the stock view renders Markdown and cannot be told to leave out its images. */
export function Reasoning({ message }: { message: { content?: string } }): ReactElement {
  return (
    <details className="reasoning">
      <summary>Reasoning</summary>
      <p>{showProse(message.content ?? "")}</p>
    </details>
  );
}
