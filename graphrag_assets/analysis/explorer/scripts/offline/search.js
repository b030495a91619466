// Searching the offline page's names, by the rules of folding.py.

const [DROPPED, SPACES] = [data.folding.dropped, data.folding.spaces].map((pattern) => new RegExp(pattern, "gu"));

function fold(text) {
  return text.replaceAll("´", "").normalize("NFKD").toLowerCase().replace(DROPPED, "")
    .replace(/[^\0-\x7f]/g, (letter) => data.folding.letters[letter] ?? letter).replace(SPACES, " ").trim();
}

/** Whole names first, then those with a word that starts so, then the rest; each in the given order. */
function matching(items, search) {
  const wanted = fold(search);
  const words = wanted.split(" ");
  const tiers = [[], [], []];
  for (const item of wanted ? items : []) {
    item.names ??= [item.title, ...(item.aliases ?? [])].map(fold);
    const names = item.names.filter((name) => words.every((word) => name.includes(word)));
    if (!names.length) continue;
    const starts = names.some((name) => ` ${name}`.includes(` ${wanted}`));
    tiers[names.includes(wanted) ? 0 : starts ? 1 : 2].push(item);
  }
  return tiers.flat();
}
