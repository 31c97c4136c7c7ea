import type { Interrupt } from "@ag-ui/client";

export type Arguments = Record<string, unknown>;

/** The answer of a read-only call that says what a held call would do. The model cannot write it. */
export interface Preview {
  /** Without one, it is only the claim of whoever made the call. */
  tool: string | null;
  text: string | null;
  error: string | null;
  is_cut: boolean;
  /** The answer that the call was last approved on, if that was another. */
  previous: string | null;
}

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
  /** The operator's one line about the call. It never stands in for the arguments. */
  summary?: string | null;
  preview?: Preview | null;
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
