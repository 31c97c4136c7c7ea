import type { ReactElement } from "react";
import type { CardProps } from "./hold";
import { ArgumentList, CallHeading, TextForm } from "./parts";
import { useDraft } from "./useDraft";

export function UnknownOutcome({ hold, onAnswer }: CardProps): ReactElement {
  const [step, setStep] = useDraft<"choose" | "worked" | "failed">(hold.id, "choose");
  const back = () => setStep("choose");

  return (
    <>
      <CallHeading hold={hold} />
      <ArgumentList values={hold.arguments} />
      <p className="note">This call was sent and may have taken effect. Check before you send it again.</p>
      {step === "choose" && (
        <div className="actions">
          <button type="button" onClick={() => setStep("worked")}>
            It worked
          </button>
          <button type="button" onClick={() => setStep("failed")}>
            It failed
          </button>
          <button type="button" onClick={() => onAnswer({ action: "abandon" })}>
            Leave it unknown
          </button>
          <button type="button" className="danger" onClick={() => onAnswer({ action: "retry" })}>
            Send again
          </button>
        </div>
      )}
      {step === "worked" && (
        <TextForm
          hold={hold}
          label="What was the result?"
          action="Record that it worked"
          onSubmit={(value) => onAnswer({ action: "substitute", value })}
          onBack={back}
        />
      )}
      {step === "failed" && (
        <TextForm
          hold={hold}
          label="What went wrong?"
          action="Record that it failed"
          onSubmit={(error) => onAnswer({ action: "substitute", error })}
          onBack={back}
        />
      )}
    </>
  );
}
