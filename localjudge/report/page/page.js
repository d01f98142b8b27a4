"use strict";
// Record text reaches the page through textContent alone, so it can only ever be text.

const PAGE_SIZE = 50;
const byId = (id) => document.getElementById(id);
const winners = document.body.dataset.kind === "duel" ? ["A", "inconclusive", "B"] : ["B", "inconclusive", "A"];

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text ?? "" });
}

// `result` is what the filter offers, `badge` what the row shows, and a low `rank` is bad.
function describe(grade) {
  if (grade.before) {
    const result = ["fell", "same", "rose"][Math.sign(grade.change) + 1];
    return { result, badge: `${grade.before.badge} → ${grade.badge}`, rank: grade.change };
  }
  if ("score" in grade) return { result: grade.filter, badge: grade.badge, rank: grade.shade, colour: Math.round(grade.shade) };
  if (grade.winner) return { result: grade.winner, badge: grade.winner, rank: 1 + 2 * winners.indexOf(grade.winner) };
  return { result: grade.status.replace("_", " "), badge: "–", rank: null };
}

const rows = JSON.parse(byId("data").textContent).flatMap((record) =>
  record.grades.map((grade) => ({ record, grade, ...describe(grade) })),
);
let matches = [];

function fieldsOf({ record, grade }) {
  const isPair = record.response_b !== null;
  const response = (text) => text || (record.instruction && "(empty)");
  return [
    ["Instruction", record.instruction],
    ["Reference", record.reference ?? (isPair && record.instruction && "(none)")],
    [isPair ? "Response A" : "Response", response(record.response)],
    ["Response B", isPair && response(record.response_b)],
    ["Feedback on A", grade.before?.feedback],
    [grade.before ? "Feedback on B" : "Feedback", grade.feedback],
    ["Not graded because", grade.reason],
    ...(record.context ?? []).map((passage, index) => [`Passage ${index + 1}`, passage]),
    ["Metadata", Object.entries(record.metadata).map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join("\n")],
  ].filter(([, text]) => text);
}

function render(row) {
  const { record, grade } = row;
  const notes = [grade.rubric, record.id, grade.forced && "forced", row.rank === null && row.result];
  const summary = element("summary", "");
  summary.append(
    element("span", `badge answer-${row.colour ?? row.result}`, row.badge),
    element("span", "", (record.title ?? record.instruction).slice(0, 300) || record.id),
    element("span", "muted", notes.filter(Boolean).join(" · ")),
  );
  const fields = element("div", "fields");
  const details = element("details", "");
  details.append(summary, fields);
  const fill = () => {
    for (const [title, text] of fieldsOf(row)) {
      const field = element("div", "");
      field.append(element("h3", "", title), Object.assign(element("p", "", text), { dir: "auto" }));
      fields.append(field);
    }
  };
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

function showMore() {
  const list = byId("list");
  list.append(...matches.slice(list.children.length, list.children.length + PAGE_SIZE).map(render));
  byId("more").hidden = list.children.length === matches.length;
}

function hasWords(row, words) {
  row.text ??= [row.record.id, ...fieldsOf(row).map(([, text]) => text)].join("\n").toLowerCase();
  return words.every((word) => row.text.includes(word));
}

function update() {
  const [search, rubric, result, order] = ["search", "rubric", "result", "order"].map((id) => byId(id).value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  matches = rows.filter(
    (row) =>
      (!rubric || row.grade.rubric === rubric) &&
      (!result || row.result === result || (result === "forced" && row.grade.forced)) &&
      (!words.length || hasWords(row, words)),
  );
  if (order !== "source") {
    const sign = order === "worst" ? 1 : -1;
    matches.sort((a, b) => (a.rank === null) - (b.rank === null) || sign * (a.rank - b.rank));
  }
  byId("count").textContent = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} grades`;
  byId("list").replaceChildren();
  showMore();
}

function offer(id, values) {
  for (const value of new Set(values)) byId(id).append(new Option(value, value));
}

offer("rubric", rows.map((row) => row.grade.rubric));
offer("result", rows.flatMap((row) => (row.grade.forced ? [row.result, "forced"] : [row.result])).sort());
for (const id of ["search", "rubric", "result", "order"]) byId(id).addEventListener("input", update);
byId("more").addEventListener("click", showMore);
update();
