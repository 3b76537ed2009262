// Normalised SQL, coloured. It has no strings left, so a regular expression can take it apart.

import { html } from "./dom.js";

const TOKEN = /"[^"]*"?|\/\*.*?\*\/|\$\d+|[\p{L}_][\p{L}\p{N}_$]*|./gsu;

const CLAUSES = new Set("FROM WHERE GROUP HAVING ORDER LIMIT RETURNING VALUES SET UNION LEFT RIGHT INNER FULL CROSS JOIN".split(" "));
const KEYWORDS = new Set([
  ...CLAUSES,
  ..."ALL ALTER ANALYZE AND ANY ARRAY AS ASC BEGIN BETWEEN BY CALL CASE COMMIT CONFLICT COPY CREATE DELETE DESC".split(" "),
  ..."DISTINCT DO DROP ELSE END EXISTS FOR ILIKE IN INDEX INSERT INTO IS LIKE MERGE NOT NULL OFFSET ON OR".split(" "),
  ..."OUTER OVER RELEASE ROLLBACK SAVEPOINT SELECT SHOW TABLE THEN TRUNCATE UPDATE USING VACUUM WHEN WITH".split(" "),
]);

/** More than fits on one line of the widest table. */
const LINE_TOKENS = 120;
/** A longer select list would push the table's name out of sight. */
const SELECT_LIST_CHARACTERS = 48;

/**
 * The statement for one line of a table: a long select list gives way to what follows it.
 * @param {string} query
 */
export function sqlLine(query) {
  let tokens = tokenize(query);
  const from = tokens.findIndex(({ word, depth }) => word === "FROM" && depth === 0);
  if (tokens[0]?.word === "SELECT" && from > 0 && tokens[from].offset > SELECT_LIST_CHARACTERS) {
    tokens = [tokens[0], ...tokenize(" … "), ...tokens.slice(from)];
  }
  if (tokens.length > LINE_TOKENS) tokens = [...tokens.slice(0, LINE_TOKENS), ...tokenize("…")];
  return html("code", { class: "sql line", title: query }, colour(tokens));
}

/**
 * The whole statement, one clause to a line.
 * @param {string} query
 */
export function sqlBlock(query) {
  /** @type {Token[][]} */
  const lines = [[]];
  let previous = "";
  for (const token of tokenize(query)) {
    const continues = CLAUSES.has(previous) || ["", "OUTER", "DELETE", "DISTINCT"].includes(previous);
    if (token.depth === 0 && CLAUSES.has(token.word) && !continues) lines.push([]);
    lines[lines.length - 1].push(token);
    if (token.text !== " ") previous = token.word;
  }
  return html("code", { class: "sql block", tabindex: 0 }, lines.map((line) => html("span", {}, colour(line))));
}

/**
 * A sentence of the proxy's, with the SQL that it quotes between backticks set as code.
 * @param {string} text
 * @param {(string | null)[]} quoted the statements that it may quote
 */
export function sentence(text, quoted) {
  // A backtick of a statement's own cannot be told from a quote.
  if (quoted.join().includes("`")) return [text];
  return text.split("`").map((piece, index) => (index % 2 === 1 ? html("code", { class: "quote" }, piece) : piece));
}

/** @typedef {{text: string, word: string, depth: number, offset: number}} Token */

/**
 * @param {string} query
 * @returns {Token[]}
 */
function tokenize(query) {
  let depth = 0;
  return [...query.matchAll(TOKEN)].map(({ 0: text, index: offset }) => {
    depth += Number(text === "(") - Number(text === ")");
    return { text, word: text.toUpperCase(), depth, offset };
  });
}

/** @param {Token[]} tokens */
function colour(tokens) {
  /** @type {(HTMLElement | string)[]} */
  const pieces = [];
  for (const { text, word } of tokens) {
    const kind = KEYWORDS.has(word) ? "keyword" : /^(\$\d|\/\*|…)/.test(text) && "placeholder";
    const last = pieces.at(-1);
    if (kind) pieces.push(html("span", { class: kind }, text));
    else if (typeof last === "string") pieces[pieces.length - 1] = last + text;
    else pieces.push(text);
  }
  return pieces;
}
