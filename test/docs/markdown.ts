import { remark } from "remark";

const codeIn = (node) => (node.type === "code" ? [node] : (node.children ?? []).flatMap(codeIn));

/** `line` is that of a block's first line of code. `path` is set if that line is a comment such as `// lib/a.ts`. */
export function blocksOf(markdown) {
  return codeIn(remark.parse(markdown)).map(({ lang, value, position }) => ({
    language: lang ?? "",
    code: `${value}\n`,
    line: position.start.line + 1,
    path: /^ *(?:\/\/|#) ([\w/.-]+\.(?:ts|py|tf|yaml))\n/.exec(value)?.[1],
  }));
}
