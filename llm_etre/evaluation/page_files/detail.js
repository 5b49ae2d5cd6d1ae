// The chosen pair: its passage, and how each run came to its label.
const note = (...children) => make("p", { className: "note" }, ...children);
const eventMark = (word, number) => make("mark", { className: `event${number}` }, word);

// Before, an event, between, an event, after. Offsets count code points, as Python's do.
function pieces([text, ...events]) {
  const points = [...texts[text]];
  const cuts = [0, ...events.sort((a, b) => a[0] - b[0]).flat(), points.length];
  return cuts.slice(1).map((end, i) => points.slice(cuts[i], end).join(""));
}

function marked(passage, mark) {
  const firstSlot = passage[1][0] <= passage[2][0] ? 1 : 3;
  return pieces(passage).map((piece, slot) => (slot % 2 ? mark(piece, slot === firstSlot ? 1 : 2) : piece));
}

// Two characters stand for the events, as FIRST and SECOND in explanations.py.
const withEvents = (text, pair) => text.split(/([\ufdd5\ufdd6])/).map((piece, i) => {
  const index = piece.charCodeAt(0) - 0xfdd5;
  return i % 2 ? eventMark(pair.words[index], index + 1) : piece;
});

function clashList(exchanges, pair) {
  const groups = [...Map.groupBy(exchanges.filter((each) => each[5]), (each) => each[5]).values()];
  if (!groups.length) return [];
  const clause = ([question, , , answer], i) =>
    [i ? "; asked " : "Asked ", `“${texts[question]}”, it answered `, ...withEvents(texts[answer], pair)];
  const hasSwapped = groups.flat().some(([question]) => texts[question].includes(", swapped"));
  return [
    make("h4", {}, "The answers that clash"),
    make("ul", { className: "clashes" }, groups.map((group) => make("li", {}, group.flatMap(clause)))),
    hasSwapped ? note("“Swapped” is the same question, with the two events in each other's place.") : "",
  ];
}

function exchangeList(passage, exchanges, pair) {
  const parts = pieces(passage), printed = new Set();
  const filled = (n) => texts[n].replace(/[\ufdd0-\ufdd4]/g, (slot) => parts[slot.charCodeAt(0) - 0xfdd0]);
  const said = (role, className, text) => [make("div", { className: "note" }, role), make("pre", { className }, text)];
  return exchanges.map(([question, messages, reply, answer, probability, clash]) => {
    // Samples share their prompt, and paper shows it once.
    const prompt = make("div", { className: printed.has(String(messages)) ? "screen-only" : "" },
      messages.flatMap(([role, text]) => said(texts[role], "prompt", filled(text))));
    printed.add(String(messages));
    const summary = make("summary", {}, `${texts[question]}: `, withEvents(texts[answer], pair),
      probability ? ` (${probability.toFixed(2)})` : "", clash ? make("strong", { className: "wrong" }, " clashes") : "");
    return make("details", { open: exchanges.length === 1 }, summary, prompt, reply === null ? [] : said("reply", "reply", texts[reply]));
  });
}

function runColumn(run, pair) {
  const { index } = pair, status = statusOf(run, pair), confidence = parseFloat(run.confidences[index]);
  const points = texts[run.points[index]], rule = texts[run.rules[index]], [passage, exchanges] = run.details[index] ?? [];
  const column = make("section", {}, make("h3", {}, run.name),
    make("p", { className: "answer" }, judged(run, pair), isNaN(confidence) ? "" : `, confidence ${confidence.toFixed(2)}`));
  if (status && status !== "ok") column.append(make("p", {}, statuses[status] ?? status));
  if (exchanges) column.append(...clashList(exchanges, pair));
  if (points) {
    column.append(make("h4", {}, "Starts and ends"),
      make("ul", { className: "points" }, points.split("\n").map((point) => make("li", {}, withEvents(point, pair)))));
  }
  if (rule) column.append(make("h4", {}, labelOf(run, pair) === "none" ? "Cause" : "Rule"), make("p", { className: "rule" }, withEvents(rule, pair)));
  if (exchanges?.length) column.append(make("h4", {}, "Questions, prompts and replies"), ...exchangeList(passage, exchanges, pair));
  return column;
}

function drawDetail({ run, other, pair }) {
  $("chosen").classList.toggle("screen-only", !pair);
  $("steps").hidden = !pair;
  if (!pair) return $("detail").replaceChildren(note("Choose a pair to see its passage, and how it got its label."));
  const runs = other ? [run, other] : [run], passage = run.details[pair.index]?.[0] ?? pair.passage;
  const lacking = runs.filter((each) => !each.details[pair.index]).map((each) => each.name);
  $("detail").replaceChildren(
    make("h3", {}, eventMark(pair.words[0], 1), " and ", eventMark(pair.words[1], 2), `: gold label ${pair.gold}`),
    note(pair.id),
    passage ? make("p", { id: "passage" }, marked(passage, eventMark))
      : note("This pair's text was not found, or has changed since the run. Fetch its corpus, or name your file with --input, and write the report again."),
    make("div", { className: "runs" }, runs.map((each) => runColumn(each, pair))),
    lacking.length ? note(`The folder holds no prompts or replies of ${lacking.join(" or ")}. Running an experiment writes them.`) : "");
  $("detail").scrollTop = 0;
}
