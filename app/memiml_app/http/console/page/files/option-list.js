// A control for each way of reading a file, by the name that the service knows it by.
//
// `uses` says for which files it makes sense: of "examples" for labels, a "chat", a "pile", or texts for "answers".
// `choices` are fixed ones, and `type` is "column", "text" or "check".

const ANY = ["examples", "chat", "pile", "answers"];
const column = (label, uses, more) => ({ label, uses, type: "column", ...more });

const ENCODINGS = [
  ["utf-8", "Unicode (UTF-8)"],
  ["utf-16", "Unicode (UTF-16)"],
  ["cp1252", "Western European (Windows)"],
  ["mac-roman", "Western European (Mac)"],
  ["iso8859-15", "Western European (ISO)"],
  ["cp1250", "Central European (Windows)"],
  ["iso8859-2", "Central European (ISO)"],
  ["cp1251", "Cyrillic (Windows)"],
  ["koi8-r", "Cyrillic (KOI8)"],
  ["cp1253", "Greek"],
  ["cp1254", "Turkish"],
  ["cp1255", "Hebrew"],
  ["cp1256", "Arabic"],
  ["cp1257", "Baltic"],
  ["cp1258", "Vietnamese"],
  ["cp874", "Thai"],
  ["cp932", "Japanese"],
  ["cp949", "Korean"],
  ["gb18030", "Chinese (simplified)"],
  ["big5hkscs", "Chinese (traditional)"],
];

export const OPTIONS = {
  me: { label: "Whose voice to learn", uses: ["chat"], question: "Everyone else is who they talk to." },
  sheet: { label: "Sheet", uses: ANY },
  text_column: column("Column of texts", ANY, { isUsual: true }),
  label_column: column("Column of labels", ["examples"], { isUsual: true }),
  speaker_column: column("Column of speakers", ["chat"]),
  reply_column: column("Column of answers", ["chat"]),
  conversation_column: column("Column of conversations", ["chat"]),
  time_column: column("Column of times", ["chat"]),
  aspect_column: column("Column of aspects", ["examples", "answers"]),
  description_column: column("Column of label descriptions", ["examples"]),
  id_column: column("Column of ids", ["examples", "chat", "pile"], {
    hint: "An id that comes again replaces its example.",
  }),
  header: {
    label: "First row",
    uses: ANY,
    choices: [["true", "Names the columns"], ["false", "Is a text like the rest"]],
  },
  encoding: { label: "Encoding", uses: ANY, choices: ENCODINGS },
  date_order: {
    label: "Order of dates",
    uses: ["chat"],
    choices: [["dmy", "Day, month, year"], ["mdy", "Month, day, year"], ["ymd", "Year, month, day"]],
  },
  newest_first: {
    label: "Order of messages",
    uses: ["chat"],
    choices: [["false", "Oldest first"], ["true", "Newest first"]],
  },
  multi_label: {
    label: "Labels in a cell",
    uses: ["examples"],
    choices: [["false", "Always one"], ["true", "May be several"]],
  },
  label_separator: { label: "Mark between labels", uses: ["examples"], type: "text", hint: "Such as ; or #" },
  label_names: {
    label: "Names for numbered labels",
    uses: ["examples"],
    type: "text",
    hint: "For 0, 1, 2 and so on, with commas between.",
  },
  skip_unlabelled: { label: "Leave out rows with no label", uses: ["examples"], type: "check" },
};
