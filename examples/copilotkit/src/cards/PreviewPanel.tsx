import type { ReactElement } from "react";
import { show } from "../exact";
import type { Preview } from "./hold";

/** Plain text, and apart from the arguments, which the model wrote. */
export function PreviewPanel({ preview }: { preview: Preview }): ReactElement {
  const { tool, text, error, is_cut, previous } = preview;
  return (
    <section className="preview" aria-label="Preview">
      <h3>{tool ? `What it would do, from ${show(tool)}` : "What its caller claims it would do"}</h3>
      {previous !== null && <p className="fault">This has changed since the call was approved.</p>}
      {text === null ? (
        <p className="fault">There is no preview: {show(error)}</p>
      ) : (
        <samp>{show(text)}</samp>
      )}
      {is_cut && <p className="fault">Only the first 64 KiB are shown.</p>}
      {previous !== null && (
        <>
          <h3>What it said before</h3>
          <samp>{show(previous)}</samp>
        </>
      )}
    </section>
  );
}
