// The list's headings and rows, an open row's details, and the document's text.
const SOURCES_IN_A_ROW = 3;
const PIECES_A_BLOCK = 200; // the browser lays out only the blocks of a long text that are in view

const span = (className, ...children) => make("span", { className }, ...children);
const quoted = ([before, word, after]) => [before, make("b", {}, word), after];
const joined = (nodes, joint) => nodes.flatMap((node, number) => (number ? [joint, node] : [node]));

function source(event) {
  const { name, link } = event.document;
  return isIndex ? make("a", { href: `${link}#event=${encodeURIComponent(event.id)}` }, `${name}, ${event.location}`) : event.location;
}

function headingOf(entry) {
  const { date, limits } = current(entry);
  const day = date || (limits[0] === limits[1] && limits[0]);
  return day ? [spellHeading(day), ""] : [spellLimits(limits), "guessed"];
}

const lastRank = (data.bars ?? []).reduce((most, bar) => Math.max(most, bar[1], bar[3]), 1);

function track(event, factuality) {
  const [rank, last, earliest, latest] = data.bars[event.place];
  const stretch = (className, from, to) =>
    make("i", { className, style: `left: ${(100 * (from - 1)) / lastRank}%; width: ${(100 * (to - from + 1)) / lastRank}%` });
  return span("track", latest > earliest ? stretch("open", earliest, latest) : [], stretch(`bar ${factuality}`, rank, last));
}

function tags(entry, now) {
  const kinds = new Set((entry.corrections ?? []).map(({ record }) => kindOf(record)));
  const others = entry.drafts?.date ? [] : [...new Set(entry.dissenting.map((event) => spellDate(event.date)))];
  const words = !now.date && !kinds.has("date") && entry.lead.date_text;
  return [
    now.factuality !== "happened" && span(`tag ${now.factuality}`, FACTUALITY[now.factuality]),
    others.length > 0 && span("tag disputed", `the sources disagree: also ${others.join("; ")}`),
    kinds.size > 0 && span("tag yours", now.removed ? "removed by you" : `${[...kinds].join(", ")} corrected by you`),
    entry.drafts?.undone && span("tag yours", "a correction is undone: run the command again"),
    words && span("", `“${words}” ·`),
    now.end_date && span("", `until ${spellDate(now.end_date)} ·`),
    entry.lead.speaker && span("", `${entry.lead.speaker} ·`),
  ].filter(Boolean);
}

function row(entry, isOpen) {
  const now = current(entry);
  const { lead, mentions } = entry;
  const sources = joined(mentions.map(source), "; ");
  const more = sources.splice(2 * SOURCES_IN_A_ROW - 1);
  const rest = more.length ? [span("screen-only", ` and ${more.length / 2} more`), span("print-only", more)] : [];
  const button = make("button", { type: "button", className: "toggle screen-only", ariaExpanded: isOpen }, "Details");
  button.ariaLabel = `Details of “${lead.quote[1]}”`;
  const line = make(
    "div",
    { className: "line" },
    span("clock", now.date.includes("T") ? now.date.split("/").map(spellClock).join(" to ") : ""),
    make("i", { className: now.date ? "dot" : "dot guessed", role: "img", ariaLabel: now.date ? "dated" : "undated" }),
    make(
      "div",
      { className: "words" },
      make("p", { className: "quote" }, quoted(lead.quote)),
      make("p", { className: "note" }, joined([...tags(entry, now), span("", sources, rest)], " ")),
    ),
    data.bars ? track(lead, now.factuality) : [],
    button,
  );
  const className = ["event", !now.date && "guessed", now.removed && "removed", isOpen && "chosen"].filter(Boolean).join(" ");
  return make("li", { className, entry }, line, isOpen ? details(entry) : []);
}

function facts(event) {
  const { drafts = {} } = event.entry;
  const relations = relationsOf(event).map(({ verb, other, reason }) => {
    const link = make("a", { href: `#event=${encodeURIComponent(other.entry.key)}`, title: excerpt(other) }, other.quote[1]);
    return make("li", {}, `${verb} `, link, `. ${reason}`);
  });
  const isBounded = !event.entry.lead.date && event.entry.limits.some(Boolean) && !drafts.date && !drafts.order;
  const parts = [
    ["Date", !drafts.date && explainDate(event)],
    ["Limits", event === event.entry.lead && isBounded && explainLimits(event.entry)],
    ["Factuality", !drafts.factuality && explainFactuality(event)],
    ["Order", relations.length > 0 && make("ul", {}, relations)],
  ];
  return make("dl", {}, parts.flatMap(([name, said]) => (said ? [make("dt", {}, name), make("dd", {}, said)] : [])));
}

function details(entry) {
  const { mentions } = entry;
  const parts = mentions.slice(0, MOST_MENTIONS).flatMap((event) => {
    const heading = make("p", { className: "mention" }, source(event), ": ", quoted(event.quote));
    return mentions.length > 1 ? [heading, facts(event)] : [facts(event)];
  });
  const notes = [
    mentions.length > MOST_MENTIONS && `chronology.xlsx lists all ${count(mentions.length, "mention")}.`,
    mentions.length > 1 && "These are one row because the model, or their words and dates, suggest one event.",
    isIndex && documents.length > 1 && "Between documents, only dates and shared events decide the order.",
  ].filter(Boolean);
  return make(
    "div",
    { className: "details screen-only" },
    parts,
    notes.length ? make("p", { className: "note" }, notes.join(" ")) : [],
    entry.corrections ? make("ul", { className: "changes" }, entry.corrections.map(correctionItem)) : [],
    current(entry).removed ? [] : editor(entry, () => changed(entry)),
  );
}

function correctionItem(correction) {
  const { record, problem, isDraft, events } = correction;
  const { prefix = "", exact, suffix = "" } = record.event;
  function takeBack() {
    // A row's mentions were corrected together, and are undone together.
    const together = record.other ? [] : (events[0]?.entry.corrections ?? []);
    editDrafts(() => [correction, ...together.filter((each) => kindOf(each.record) === kindOf(record))].forEach(undo));
    changed(button.closest(".event")?.entry);
  }
  const button = make("button", { type: "button", className: "screen-only", onclick: takeBack, hidden: record.undone }, "Undo");
  button.ariaLabel = `Undo: “${exact}” ${spellCorrection(record)}`;
  const state = record.undone ? " Undone when you run the command again." : isDraft ? " The command has yet to apply it." : "";
  return make(
    "li",
    {},
    make("b", {}, exact),
    ` ${spellCorrection(record)}.${state} `,
    problem ? make("strong", {}, `Not applied: ${problem}. `) : [],
    button,
    make("p", { className: "note" }, `${record.document}: `, quoted([prefix, exact, suffix])),
  );
}

function drawText() {
  let block = $("text").appendChild(make("div", {}));
  for (let piece of data.pieces) {
    if (typeof piece === "number") {
      const event = documents[0].events[piece];
      event.mark = make("mark", { className: event.factuality, entry: event.entry }, data.words[piece] ?? event.quote[1]);
      block.append(event.mark);
      continue;
    }
    const size = block.childNodes.length;
    const cut = size > PIECES_A_BLOCK && piece.lastIndexOf(size > 2 * PIECES_A_BLOCK ? " " : "\n") + 1;
    if (cut) {
      block.append(piece.slice(0, cut));
      block = $("text").appendChild(make("div", { className: "later" }));
      piece = piece.slice(cut);
    }
    block.append(piece);
  }
}
