import type { ReactElement } from "react";
import type { CardProps } from "./hold";
import { TextForm } from "./parts";
import { useDraft } from "./useDraft";

export function PlanReview({ hold, onAnswer }: CardProps): ReactElement {
  const [isRevising, setRevising] = useDraft(hold.id, false);
  const { task, plan } = hold.payload as { task: string; plan: string };

  return (
    <>
      <h2>{task}</h2>
      <p className="subject">{plan}</p>
      {isRevising ? (
        <TextForm
          hold={hold}
          label="What should change?"
          action="Send feedback"
          onSubmit={(feedback) => onAnswer({ action: "revise", feedback })}
          onBack={() => setRevising(false)}
        />
      ) : (
        <div className="actions">
          <button type="button" className="primary" onClick={() => onAnswer({ action: "approve" })}>
            Approve
          </button>
          <button type="button" onClick={() => setRevising(true)}>
            Ask for changes
          </button>
          <button type="button" className="danger" onClick={() => onAnswer({ action: "deny" })}>
            Deny
          </button>
        </div>
      )}
    </>
  );
}
