import type { Interrupt } from "@ag-ui/client";

export type Arguments = Record<string, unknown>;

/** What Holdpoint puts in an interrupt's `metadata`. */
export interface Hold {
  id: string;
  kind: "approval" | "question" | "plan_review" | "unknown_outcome";
  can_decide: boolean;
  /** Who must agree, as `user:NAME` and `group:NAME`. */
  requirements: { approvers: string[] }[];
  server?: string;
  tool?: string;
  description?: string | null;
  arguments?: Arguments;
  /** Why an outcome is unknown, or why a call needs a new approval. */
  reason?: string | null;
  /** What a question is about, or the task and plan of a plan review. */
  payload?: unknown;
  /** What the answer to a question must fit. */
  schema?: { type?: string; enum?: unknown[] };
  /** All of the above as JSON text, if it has a number that JavaScript rounds. */
  exact?: string;
}

export type Answer =
  | { approved: true; editedArgs?: Arguments }
  | { approved: false; reason?: string }
  | { action: "approve" | "deny" | "retry" | "abandon" }
  | { action: "answer" | "substitute"; value: unknown }
  | { action: "substitute"; error: string }
  | { action: "revise"; feedback: string };

export interface CardProps {
  interrupt: Interrupt;
  hold: Hold;
  onAnswer: (answer: Answer) => void;
}
