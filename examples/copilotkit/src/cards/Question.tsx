import type { ReactElement } from "react";
import { parseExactly, show } from "../exact";
import type { CardProps } from "./hold";
import { TextForm } from "./parts";

export function Question({ interrupt, hold, onAnswer }: CardProps): ReactElement {
  const schema = hold.schema ?? {};
  const answer = (value: unknown) => onAnswer({ action: "answer", value });
  const decline = (
    <button type="button" className="danger" onClick={() => onAnswer({ action: "deny" })}>
      Decline
    </button>
  );

  return (
    <>
      <h2>{interrupt.message}</h2>
      {hold.payload != null && <p className="subject">{show(hold.payload)}</p>}
      {schema.enum ? (
        <div className="actions">
          {schema.enum.map((option) => (
            <button type="button" key={show(option)} onClick={() => answer(option)}>
              {show(option)}
            </button>
          ))}
          {decline}
        </div>
      ) : schema.type === "string" ? (
        <TextForm hold={hold} label="Your answer" action="Answer" onSubmit={answer}>
          {decline}
        </TextForm>
      ) : (
        <TextForm
          hold={hold}
          label="Your answer, as JSON"
          action="Answer"
          json={{}}
          onSubmit={(text) => answer(parseExactly(text))}
        >
          {decline}
        </TextForm>
      )}
    </>
  );
}
