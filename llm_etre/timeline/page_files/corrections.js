// Corrections: those that the command has read, and the drafts made since. The browser keeps the drafts for
// all the pages of a folder, so that neither a link nor a reload loses one.
const KINDS = ["remove", "date", "factuality", "order"];
const STORE = `llm-etre corrections ${new URL(data.index || "./", location).pathname.replace(/index\.html$/, "")}`;
const kindOf = (record) => KINDS.find((kind) => kind in record);
const anchorsOf = (record) => (record.other ? [record.event, record.other] : [record.event]);
const anchorKey = ({ prefix = "", exact, suffix = "", occurrence }) => JSON.stringify([prefix, exact, suffix, occurrence]);
const documentKey = (id, file = "") => JSON.stringify([id, file]);
const keyOf = (record) =>
  [documentKey(record.document, record.file), kindOf(record), ...anchorsOf(record).map(anchorKey).sort()].join();

function anchorOf({ quote: [before, exact, suffix], prefix = before, occurrence }) {
  return { prefix, exact, suffix, occurrence };
}

const known = new Map();
for (const own of [...documents, { corrections: data.strays ?? [] }]) {
  for (const { record, events, problem } of own.corrections) {
    known.set(keyOf(record), { record, problem, events: events.map((number) => own.events[number]), saved: true });
  }
}

const byId = new Map();
for (const own of documents) {
  const key = documentKey(own.id, own.file);
  byId.set(key, [...(byId.get(key) ?? []), own]);
}

function eventsOf(record) {
  const events = (byId.get(documentKey(record.document, record.file)) ?? []).flatMap((own) => own.events);
  const find = (anchor) => events.find((e) => e.quote[1] === anchor.exact && anchorKey(anchorOf(e)) === anchorKey(anchor));
  return anchorsOf(record).map(find).filter(Boolean);
}

let drafts = {};
let isKept = true;

function editDrafts(edit) {
  try {
    if (isKept) drafts = JSON.parse(localStorage.getItem(STORE)) ?? {};
  } catch {
    isKept = false;
  }
  for (const [key, { record }] of Object.entries(drafts)) {
    if (Date.parse(known.get(key)?.record.made) >= Date.parse(record.made)) delete drafts[key];
  }
  edit?.();
  try {
    if (Object.keys(drafts).length) localStorage.setItem(STORE, JSON.stringify(drafts));
    else localStorage.removeItem(STORE);
  } catch {
    isKept = false; // a browser may refuse storage; leaving the page then asks first
  }
  gather();
}

let corrections = new Map(); // this page's, by key, with each draft in place of what it changes
let ordered = entries;

function gather() {
  corrections = new Map(known);
  ordered = [...entries];
  for (const entry of entries) entry.drafts = entry.corrections = undefined;
  const oldestFirst = Object.entries(drafts).sort(([, a], [, b]) => Date.parse(a.record.made) - Date.parse(b.record.made));
  for (const [key, draft] of oldestFirst) {
    const { record } = draft;
    if (!known.has(key) && !byId.has(documentKey(record.document, record.file))) continue;
    const events = record.undone ? (known.get(key)?.events ?? []) : eventsOf(record);
    corrections.set(key, { ...draft, events, isDraft: true, wasApplied: known.has(key) && !known.get(key).record.undone });
    for (const { entry } of events) {
      entry.drafts = { ...entry.drafts, [record.undone ? "undone" : kindOf(record)]: record };
    }
    if (!record.undone && events.length) move(record, ...events.map((event) => event.entry));
  }
  for (const correction of corrections.values()) {
    for (const { entry } of correction.record.undone ? [] : correction.events) (entry.corrections ??= []).push(correction);
  }
}

// Only the corrected row moves. The command works out what follows for the others.
function move(record, entry, other) {
  const take = (own) => ordered.splice(ordered.indexOf(own), 1);
  if (record.date) {
    take(entry);
    const next = ordered.findIndex((each) => {
      const { date, limits } = current(each);
      return (date || limits[0] || limits[1] || "~") > record.date;
    });
    ordered.splice(next < 0 ? ordered.length : next, 0, entry);
  } else if (other && other !== entry) {
    const [early, late] = record.order === "after" ? [other, entry] : [entry, other];
    if (record.order !== "equal" && ordered.indexOf(early) < ordered.indexOf(late)) return;
    const [moving, staying] = current(early).date && !current(late).date ? [late, early] : [early, late];
    take(moving);
    ordered.splice(ordered.indexOf(staying) + (moving === late), 0, moving);
  }
}

function draft(record) {
  const key = keyOf(record);
  const inAFile = known.has(key) || Boolean(drafts[key]?.inAFile);
  if (record.undone && !inAFile) delete drafts[key];
  else drafts[key] = { record: { ...record, made: new Date().toJSON() }, inAFile };
}

// `events` is one event, or the two of an order.
function correct(events, change) {
  const [event, other] = events.map(anchorOf);
  const { id, file } = events[0].document;
  const record = { document: id, ...(file && { file }), event, ...change, ...(other && { other }) };
  // After an edit of the text, an earlier correction of the same thing has another anchor.
  for (const earlier of events[0].entry.corrections ?? []) {
    const isSame = kindOf(earlier.record) === kindOf(record) && events.every((each) => earlier.events.includes(each));
    if (isSame) undo(earlier);
  }
  draft(record);
}

const undo = ({ record }) => draft({ ...record, undone: true });
const unsaved = () => [...corrections.values()].filter((each) => !each.saved).length;

function save() {
  editDrafts();
  const records = [...corrections.values()].map((each) => each.record);
  const lines = records.map((record) => `  ${JSON.stringify(record)}`).join(",\n");
  download(data.saveAs, "application/json", `{"format": ${data.format}, "corrections": [\n${lines}\n]}\n`);
  editDrafts(() => {
    for (const key of corrections.keys()) if (key in drafts) Object.assign(drafts[key], { saved: true, inAFile: true });
  });
}

function spellCorrection(record) {
  const { date, end_date, order, other } = record;
  const until = end_date ? `, until ${spellDate(end_date)}` : "";
  return {
    remove: () => "removed",
    date: () => (date ? `dated ${spellDate(date)}` : "given no date") + until,
    factuality: () => `marked “${FACTUALITY[record.factuality]}”`,
    order: () => `starts ${order === "equal" ? "with" : order} “${other.exact}”`,
  }[kindOf(record)]();
}
