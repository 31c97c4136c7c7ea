import { type ReactElement, type ReactNode, useId } from "react";
import { parseExactly, show, toJson } from "../exact";
import type { Arguments, Hold } from "./hold";
import { useDraft } from "./useDraft";

export function CallHeading({ hold }: { hold: Hold }): ReactElement {
  return (
    <>
      <h2>
        <code>{hold.tool}</code> <small>on {hold.server}</small>
      </h2>
      {hold.summary && <p className="subject">{show(hold.summary)}</p>}
      {hold.description && <p>{hold.description}</p>}
      {hold.reason && <p className="reason">{hold.reason}</p>}
    </>
  );
}

export function ArgumentList({ values = {} }: { values?: Arguments }): ReactElement {
  return (
    <dl>
      {Object.entries(values).map(([name, value]) => (
        <div key={name}>
          <dt>{show(name)}</dt>
          <dd>{show(value)}</dd>
        </div>
      ))}
    </dl>
  );
}

interface TextFormProps {
  hold: Hold;
  label: string;
  action: string;
  /** Makes it a JSON editor that starts with this value. */
  json?: unknown;
  optional?: boolean;
  onSubmit: (text: string) => void;
  onBack?: () => void;
  children?: ReactNode;
}

export function TextForm({
  hold,
  label,
  action,
  json,
  optional,
  onSubmit,
  onBack,
  children,
}: TextFormProps): ReactElement {
  const id = useId();
  const isJson = json !== undefined;
  const initial = isJson ? toJson(json) : "";
  const [text, setText] = useDraft(`${hold.id} ${label}`, initial);
  const fault = isJson ? jsonFault(text) : undefined;

  function abandon(): void {
    setText(initial);
    onBack?.();
  }

  return (
    <form action={() => onSubmit(text)}>
      <label htmlFor={id}>{label}</label>
      <textarea
        id={id}
        className={isJson ? "json" : undefined}
        value={text}
        required={!optional}
        spellCheck={!isJson}
        onChange={(event) => setText(event.target.value)}
      />
      {fault && <p className="fault">{fault}</p>}
      <div className="actions">
        <button type="submit" className="primary" disabled={fault !== undefined}>
          {action}
        </button>
        {onBack && (
          <button type="button" onClick={abandon}>
            Back
          </button>
        )}
        {children}
      </div>
    </form>
  );
}

function jsonFault(text: string): string | undefined {
  try {
    parseExactly(text);
  } catch (error) {
    return error instanceof SyntaxError ? `This is not JSON. ${error.message}` : (error as Error).message;
  }
}
