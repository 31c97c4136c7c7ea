// CopilotKit's renderer takes HTML from a reply, and loads any image that it names. An image's address can carry
// the conversation to a stranger, so whoever can put words before the model could read it.

import { CopilotChatAssistantMessage } from "@copilotkit/react-core/v2";
import { Component, type ReactElement, type ReactNode } from "react";
import { showProse } from "./exact";
import { isCheapToRender } from "./markdownLimits";

/** The address, if it is one that a click may safely follow. */
function safeUrl(address: unknown): URL | undefined {
  const url = URL.parse(String(address));
  return url && ["http:", "https:", "mailto:"].includes(url.protocol) ? url : undefined;
}

/** It names where it leads, since its text may claim otherwise. */
function Link({ href, children }: { href?: unknown; children?: ReactNode }): ReactElement {
  const url = safeUrl(href);
  if (!url) return <>{children}</>;
  return (
    <>
      <a href={url.href} target="_blank" rel="noreferrer">
        {children}
      </a>{" "}
      ({url.hostname || url.pathname})
    </>
  );
}

interface SyntaxNode {
  type: string;
  value?: string;
  children?: SyntaxNode[];
}

/** Makes text of HTML, and spells out invisible characters. */
function disarm(node: SyntaxNode): void {
  if (node.type === "raw") node.type = "text";
  if (node.value) node.value = showProse(node.value);
  node.children?.forEach(disarm);
}

/** It replaces the plugins that would parse HTML. */
const SAFE_MARKDOWN = {
  rehypePlugins: [() => disarm],
  components: {
    a: Link,
    img: ({ src, alt }: { src?: unknown; alt?: string }) => (
      <Link href={src}>Image: {showProse(alt ?? "")}</Link>
    ),
    // The stock one draws diagrams, which can have images in them.
    code: ({ children }: { children?: ReactNode }) => <code>{children}</code>,
    pre: ({ children }: { children?: ReactNode }) => <pre>{children}</pre>,
  },
};

/** For `markdownRenderer`. */
export function Reply({ content }: { content: string }): ReactElement {
  const plain = <p className="plain">{showProse(content)}</p>;
  if (!isCheapToRender(content)) return plain;
  return (
    <Fallback to={plain}>
      <CopilotChatAssistantMessage.MarkdownRenderer content={content} {...SAFE_MARKDOWN} />
    </Fallback>
  );
}

/** Catches what the parser throws, which would otherwise blank the page with its cards. */
class Fallback extends Component<{ to: ReactNode; children: ReactNode }> {
  override state = { hasFailed: false };

  static getDerivedStateFromError(): { hasFailed: boolean } {
    return { hasFailed: true };
  }

  override render(): ReactNode {
    return this.state.hasFailed ? this.props.to : this.props.children;
  }
}
