import type { ReactElement } from "react";
import { parseExactly } from "../exact";
import type { Arguments, CardProps } from "./hold";
import { PreviewPanel } from "./PreviewPanel";
import { ArgumentList, CallHeading, TextForm } from "./parts";
import { useDraft } from "./useDraft";

export function Approval({ hold, onAnswer }: CardProps): ReactElement {
  const [step, setStep] = useDraft<"choose" | "edit" | "deny">(hold.id, "choose");
  const back = () => setStep("choose");

  return (
    <>
      <CallHeading hold={hold} />
      {step !== "edit" && <ArgumentList values={hold.arguments} />}
      {hold.preview && <PreviewPanel preview={hold.preview} />}
      {step === "choose" && (
        <div className="actions">
          <button type="button" className="primary" onClick={() => onAnswer({ approved: true })}>
            Approve
          </button>
          <button type="button" onClick={() => setStep("edit")}>
            Edit
          </button>
          <button type="button" className="danger" onClick={() => setStep("deny")}>
            Deny
          </button>
        </div>
      )}
      {step === "edit" && (
        <TextForm
          hold={hold}
          label="Arguments"
          action="Approve with changes"
          json={hold.arguments}
          onSubmit={(text) => onAnswer({ approved: true, editedArgs: parseExactly(text) as Arguments })}
          onBack={back}
        />
      )}
      {step === "deny" && (
        <TextForm
          hold={hold}
          label="Reason for the agent (optional)"
          action="Deny"
          optional
          onSubmit={(text) => onAnswer({ approved: false, reason: text || undefined })}
          onBack={back}
        />
      )}
    </>
  );
}
