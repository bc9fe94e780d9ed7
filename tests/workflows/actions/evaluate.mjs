// Prints a text with its expressions worked out by GitHub's own evaluator, given the `github` context as JSON.
import { library } from "./libraries.mjs";

const { Lexer, Parser, Evaluator, data } = await library("expressions");
const [text, github] = process.argv.slice(2);
const contexts = JSON.parse(`{"github": ${github}}`, data.reviver);
const evaluate = source => new Evaluator(new Parser(new Lexer(source).lex().tokens, ["github"], []).parse(), contexts).evaluate();
console.log(text.replace(/\$\{\{(.*?)\}\}/g, (_, source) => evaluate(source).coerceString()));
