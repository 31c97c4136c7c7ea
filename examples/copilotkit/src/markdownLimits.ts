// A few kilobytes of Markdown can keep its parser busy for minutes, or overflow the stack.

const MAX_CHARACTERS = 50_000;
/** In all of a reply's tables, where the parser fills each short row up. */
const MAX_CELLS = 2000;
/** The parser tries each sign of emphasis, a link or a tag against the others of its paragraph. */
const MAX_PAIRS_OF_SIGNS = 1_000_000;
/** A quote or an item that has 40 spaces, quotes or items before it in its line. */
const DEEPLY_NESTED = /^(?:[ \t>]|[-+*][ \t]|\d{1,9}[.)][ \t]){40}[ \t]*(?:>|[-+*][ \t]|\d{1,9}[.)][ \t])/m;

export function isCheapToRender(markdown: string): boolean {
  if (markdown.length > MAX_CHARACTERS || DEEPLY_NESTED.test(markdown)) return false;
  let [cells, columns, signs, pairs] = [0, 0, 0, 0];
  for (const line of markdown.split(/\r\n?|\n/)) {
    if (/^[ \t]*$/.test(line)) [columns, signs] = [0, 0];
    else if (line.includes("|") && !/[a-z\d]/i.test(line)) columns = Math.max(columns, count(line, /-+/g));
    cells += columns;
    const added = count(line, /[*_~<[\]]/g);
    signs += added;
    pairs += added * signs;
    if (cells > MAX_CELLS || pairs > MAX_PAIRS_OF_SIGNS) return false;
  }
  return true;
}

function count(line: string, pattern: RegExp): number {
  return line.match(pattern)?.length ?? 0;
}
