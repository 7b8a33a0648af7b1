// The service writes its errors for programmers. This says them in the words of the page.

const BY_STATUS = {
  0: "The service cannot be reached. Check your connection, then try again.",
  401: "The service does not know that key.",
  403: "The service does not allow this from here. Ask whoever runs it for a key.",
  408: "The connection was too slow. Try again.",
  412: "It was changed or deleted somewhere else. Look it over, then try again.",
  429: "The service is busy. Try again in a moment.",
  503: "The service is not available just now. Try again in a moment.",
};
const UNEXPLAINED = "Something went wrong in the service. Try again, and tell whoever runs it if this goes on.";

/** In order. The first few replace a whole message, and the rest take out what only a program could act on. */
const REWORDINGS = [
  [/^There is no task .*/s, "This task no longer exists."],
  [
    /^The task's model '(.*?)' is not served.*/s,
    "This task's model, $1, is not available. Choose another in Settings.",
  ],
  [/^.* spell one label as (.*) and (.*)\. Use one spelling\.$/s, "$1 and $2 are two spellings of one label. Use one."],
  [/^\S*(labels?(\[\d+\])?|to): String should have at most (\d+) .*/s, "A label can have up to $3 characters."],
  [/^\S+: String should have at most (\d+) .*/s, "That text is too long. It can have up to $1 characters."],
  [/^The body (is|has) over .*/s, "That is too much to send at once. Split it into smaller parts."],
  [/^.* cannot read \d+ of these .*/s, "This task's model cannot read that language. Choose the multilingual model."],
  [/^.* was erased or expired during .*/s, "This task no longer exists."],
  [/^The task \S+ is a \w+ task, and these .*/s, "This task has become another kind since. Reload the page."],
  [/^Nothing to predict from yet.*/s, "The task cannot answer yet. First give it labels or examples."],
  [/(?<=^|\. )[^.]*\b(GET|POST|PUT|DELETE) .*/s, ""],
  [/(?<=^|\. )[a-z_]+(?:\[\d+\]|\.\w+)*: (.)/g, (_, letter) => letter.toUpperCase()],
  [/\b(examples|changes)\[\d+\](\.\w+)*/g, "an example"],
  [/`/g, ""],
];

export function inPlainWords(status, detail) {
  if (status in BY_STATUS) return BY_STATUS[status];
  if (status >= 500) return status === 502 || status === 504 ? BY_STATUS[503] : UNEXPLAINED;
  return REWORDINGS.reduce((text, [pattern, words]) => text.replace(pattern, words), detail).trim() || UNEXPLAINED;
}
