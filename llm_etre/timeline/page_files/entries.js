// An entry is a row of the list: one event with all its mentions. On a document's page, each has one.
const data = pageData();
const { documents } = data;
const isIndex = Boolean(data.links);
const FACTUALITY = { happened: "happened", negated: "did not happen", planned: "planned", hypothetical: "hypothetical" };
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

documents.forEach((own, number) => {
  own.number = number;
  own.link = data.links?.[number].split("/").map(encodeURIComponent).join("/");
  own.events.forEach((event, place) => Object.assign(event, { document: own, place }));
});

const entries = data.entries.map(([limits, ...places]) => {
  const [mentions, dissenting] = places.map((own) => own.map(([d, e]) => documents[d].events[e]));
  const [lead] = mentions;
  const entry = { key: isIndex ? `${lead.document.number + 1}-${lead.id}` : lead.id, limits, lead, mentions, dissenting };
  for (const mention of mentions) mention.entry = entry;
  return entry;
});

const isCorrected = (event, kind) => Boolean(event.corrected?.split(" ").includes(kind));

// With the changes that were made on the page, and that the command has yet to apply.
function current(entry) {
  const drafts = entry.drafts ?? {};
  const { date = "", end_date = "" } = drafts.date ?? entry.lead;
  const limits = drafts.date && !date && entry.lead.date ? ["", ""] : entry.limits;
  const days = date.split("/").map(dayOf);
  return {
    date,
    end_date,
    limits,
    // "~" sorts after every day of a month or a year.
    days: date ? [days[0], `${days.at(-1)}~`] : limits,
    factuality: (drafts.factuality ?? entry.lead).factuality,
    removed: Boolean(drafts.remove),
  };
}
