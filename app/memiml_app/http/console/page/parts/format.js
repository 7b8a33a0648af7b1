// Numbers and names, as the page shows them.

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;
export const percent = (share) => (share === null || share === undefined ? "–" : `${Math.round(100 * share)}%`);

export function shortened(text, most = 50) {
  const letters = [...text.slice(0, 4 * most).replace(/\s+/g, " ")];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : letters.join("");
}

export const quoted = (text, most) => `“${shortened(text, most)}”`;
export const listed = (labels) => labels.map((label) => quoted(label)).join(", ") || "no label";

export const KINDS = {
  classification: { name: "One label a text", about: "Sort texts by topic, intent or sentiment." },
  multilabel: { name: "Several labels a text", about: "Tag each text with all that apply." },
  dialogue: { name: "Replies in a voice", about: "Suggest replies as one person or desk writes them." },
};
