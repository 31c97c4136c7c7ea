import { type MouseEvent, type ReactElement, useEffect, useEffectEvent, useState } from "react";
import { holdCloses } from "../connection";
import { parseExactly } from "../exact";
import { Approval } from "./Approval";
import type { Answer, CardProps, Hold } from "./hold";
import { PlanReview } from "./PlanReview";
import { Question } from "./Question";
import { UnknownOutcome } from "./UnknownOutcome";

const KINDS = {
  approval: { title: "Approval needed", Body: Approval },
  question: { title: "Question", Body: Question },
  plan_review: { title: "Plan to review", Body: PlanReview },
  unknown_outcome: { title: "Outcome unknown", Body: UnknownOutcome },
};

/** A new card can appear just where the last one was clicked, so it takes no answer for this long. */
const SETTLE_MILLISECONDS = 1000;

interface HoldCardProps extends Omit<CardProps, "hold"> {
  /** Other people have closed the hold. */
  onClosed: () => void;
}

export function HoldCard({ interrupt, onAnswer, onClosed }: HoldCardProps): ReactElement {
  const [isAnswered, setAnswered] = useState(false);
  const [isSettling, setSettling] = useState(true);
  const parsed = interrupt.metadata as Hold;
  const hold = parsed.exact && JSON.rawJSON ? (parseExactly(parsed.exact) as Hold) : parsed;
  const { title, Body } = KINDS[hold.kind];

  useEffect(() => {
    const timer = setTimeout(() => setSettling(false), SETTLE_MILLISECONDS);
    return () => clearTimeout(timer);
  }, []);

  const goOn = useEffectEvent(onClosed);
  useEffect(() => {
    if (hold.can_decide) return;
    const unmounted = new AbortController();
    holdCloses(interrupt.id, unmounted.signal).then((isClosed) => isClosed && goOn());
    return () => unmounted.abort();
  }, [interrupt.id, hold.can_decide]);

  function answer(value: Answer): void {
    setAnswered(true);
    onAnswer(value);
  }

  if (hold.exact) {
    return (
      <p className="card">This browser would show a number wrongly. Decide this in Holdpoint's console.</p>
    );
  }
  return (
    <fieldset
      className="card"
      data-kind={hold.kind}
      disabled={isSettling || isAnswered || !hold.can_decide}
      onClickCapture={dropSecondClick}
    >
      <legend>{title}</legend>
      <Body interrupt={interrupt} hold={hold} onAnswer={answer} />
      {!hold.can_decide && (
        <p className="note">Waiting for {approvers(hold)} to decide. The chat then goes on by itself.</p>
      )}
    </fieldset>
  );
}

/** The first click of a double click may have put another button under the pointer. */
function dropSecondClick(event: MouseEvent): void {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

function approvers(hold: Hold): string {
  const names = hold.requirements.flatMap((each) => each.approvers).map((name) => name.replace(/^\w+:/, ""));
  return names.join(" or ") || "somebody else";
}
