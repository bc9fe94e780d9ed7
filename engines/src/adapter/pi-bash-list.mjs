// Holds Pi's shell to ALLOWED, the words that a command may start with, which Tollgate declares above this line.
// Only plain commands, pipes and lists pass: whatever could hide another command or write a file is refused.
/* global ALLOWED */

const SEPARATOR = /&&|\|\||[;|\n]/y;
const HARMLESS_REDIRECTION = /[12]?>(?:&[12]| ?\/dev\/null)(?=[\s;|&]|$)/y;
const WORD = /(?:[^\s'"\\`$;|&<>(){}#]|'[^']*'|"(?:[^"\\`$]|\\.)*"|\\.)+/y;
const BLANK = /[ \t]+/y;

// The words of each command in the line, or null if it has anything else.
function commands(line) {
  const found = [[]];
  let at = 0;
  const take = (pattern) => {
    pattern.lastIndex = at;
    const text = pattern.exec(line)?.[0];
    at += text?.length ?? 0;
    return text;
  };
  while (at < line.length) {
    if (take(BLANK) || take(HARMLESS_REDIRECTION)) continue;
    if (take(SEPARATOR)) {
      found.push([]);
      continue;
    }
    const word = take(WORD);
    if (!word) return null;
    found.at(-1).push(word);
  }
  return found.filter((words) => words.length > 0);
}

const isListed = (words) => ALLOWED.some((start) => start.split(" ").every((word, index) => words[index] === word));

export default function (pi) {
  pi.on("tool_call", ({ toolName, input }) => {
    if (toolName !== "bash" || commands(String(input.command))?.every(isListed)) return undefined;
    const rule = `Use only ${ALLOWED.join(", ")}, without variables, substitution or redirection.`;
    return { block: true, reason: `This command is not allowed. ${rule}` };
  });
}
