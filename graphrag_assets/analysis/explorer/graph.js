// The drawing: which entities a view shows, their layout, and labels that do not overlap.

const MAX_NODES = 250;
const MAX_EDGES = 700;
const MAX_CONTEXT = 20;

const canvas = document.getElementById("graph");
const network = new vis.Network(canvas, {}, {
  nodes: { shape: "dot", borderWidth: 1, borderWidthSelected: 3 },
  edges: { smooth: false, selectionWidth: 0.2, hoverWidth: 0.5 },
  layout: { improvedLayout: false, randomSeed: 1 },
  interaction: { hover: true },
  physics: { solver: "forceAtlas2Based", stabilization: { iterations: 90, fit: false },
             forceAtlas2Based: { gravitationalConstant: -70, centralGravity: 0.018, springConstant: 0.07 } },
});
let drawn = { nodes: [], edges: [] };
let hovered;

/** The top of the whole graph, a community, or an entity and its neighbours. */
function viewOf(focus) {
  if (focus?.kind === "entity") {
    const shown = [focus, ...focus.ties.map((tie) => otherEnd(tie, focus))].slice(0, MAX_NODES);
    const some = shown.length - 1 < focus.degree ? `${number(shown.length - 1)} of ` : "";
    const notice = `Showing ${some}its ${counted(focus.degree, "neighbour")}, coloured by top-level community.`;
    return { shown, group: (entity) => entity.lineage[0], notice };
  }
  const shown = (focus?.members ?? entities).slice(0, MAX_NODES);
  const total = focus?.size ?? totals.entities;
  const group = (entity) => entity.lineage[focus ? focus.level + 1 : 0] ?? focus;
  const notice = shown.length < total
    ? `Showing the ${number(shown.length)} best-connected of ${counted(total, "entity")}, coloured by community.`
    : `Showing all ${counted(total, "entity")}, coloured by community.`;
  if (!focus || total > MAX_CONTEXT) return { shown, group, notice };
  const around = shown.flatMap((entity) => entity.ties.map((tie) => [tie.weight, otherEnd(tie, entity)]));
  const outside = around.sort((a, b) => b[0] - a[0]).map(([, entity]) => entity);
  const context = [...new Set(outside)].filter((entity) => !entity.lineage.includes(focus)).slice(0, MAX_CONTEXT);
  return {
    shown: [...shown, ...context],
    group: (entity) => (context.includes(entity) ? undefined : group(entity)),
    notice: context.length ? `${notice} Grey ones are neighbours outside it.` : notice,
  };
}

function draw(focus) {
  const { shown, group, notice } = viewOf(focus);
  const inside = new Set(shown);
  const among = shown.flatMap((entity) => entity.ties.filter((tie) => tie.source === entity && inside.has(tie.target)));
  const touchesFocus = (tie) => tie.source === focus || tie.target === focus;
  const ties = among.sort((a, b) => touchesFocus(b) - touchesFocus(a) || b.weight - a.weight).slice(0, MAX_EDGES);
  const groups = [...new Set(shown.map(group))];
  const highest = Math.max(1, ...shown.map((entity) => entity.degree));
  // A larger graph is seen from further away.
  const zoom = Math.max(1, Math.sqrt(shown.length / 60));

  const nodes = shown.map((entity, position) => {
    const colour = group(entity)?.colour ?? GREY;
    const ringed = { background: colour, border: "#1f2933" };
    // Each community starts in a place of its own, so that few iterations are needed.
    const [home, offset] = [spiral(groups.indexOf(group(entity)), 170), spiral(position, 6)];
    return {
      id: entity.link, x: home.x + offset.x, y: home.y + offset.y,
      size: Math.sqrt(zoom) * (6 + 18 * Math.sqrt(entity.degree / highest)), major: entity.degree > highest * 0.6,
      color: { background: colour, border: "#fff", highlight: ringed, hover: ringed },
    };
  });
  // If every relationship between communities pulled, a dense graph would be one ball.
  let bridges = 3 * groups.length;
  const edges = ties.map((tie) => {
    const shared = group(tie.source) === group(tie.target) && group(tie.source);
    return {
      id: tie.link, from: tie.source.link, to: tie.target.link,
      physics: Boolean(shared) || bridges-- > 0,
      length: shared ? 60 : 240, width: zoom * Math.min(4, 1 + Math.log(tie.weight)),
      color: { color: shared?.colour ?? GREY, highlight: "#616e7c", hover: "#616e7c", opacity: shared ? 0.55 : 0.35 },
    };
  });
  drawn = { focus, nodes, edges };
  hovered = undefined;
  canvas.ariaBusy = nodes.length > 0;
  network.setOptions({ physics: { enabled: true } });
  // An unseen anchor holds each community together, even where its members in view are not related.
  const anchors = groups.map((_, id) => ({ id, hidden: true, ...spiral(id, 170) }));
  const tethers = shown.filter((entity) => group(entity) || !entity.degree).map((entity) => (
    { from: entity.link, to: groups.indexOf(group(entity)), hidden: true, length: 50 }));
  network.setData({ nodes: [...nodes, ...anchors], edges: [...edges, ...tethers] });
  const cut = ties.length < among.length ? ` Only the ${number(ties.length)} strongest relationships are drawn.` : "";
  document.getElementById("notice").textContent = nodes.length ? notice + cut : "This index has no entities.";
}

function spiral(position, spacing) {
  const radius = spacing * Math.sqrt(position);
  return { x: radius * Math.cos(position * 2.4), y: radius * Math.sin(position * 2.4) };
}

function fit() {
  network.fit({ nodes: drawn.nodes.map((node) => node.id), maxZoomLevel: 1.6 });
  // Room for the outermost labels.
  network.moveTo({ scale: network.getScale() * 0.92 });
}

/** In order of importance, each label that still has room: zooming in shows more. */
function drawLabels(context) {
  const scale = network.getScale();
  const [size, taken] = [12 / scale, []];
  const positions = network.getPositions();
  const first = [hovered, ...network.getSelectedNodes()];
  const nodes = [...drawn.nodes].sort((a, b) => first.includes(b.id) - first.includes(a.id));
  Object.assign(context, { textAlign: "center", textBaseline: "top", lineJoin: "round", lineWidth: 3 / scale,
                           strokeStyle: "#fff", fillStyle: "#1f2933" });
  for (const node of nodes) {
    if (!positions[node.id]) continue;
    const letters = [...byLink.get(node.id).title];
    const text = letters.length > 28 && node.id !== hovered ? `${letters.slice(0, 26).join("")}…` : letters.join("");
    context.font = `${first.includes(node.id) || node.major ? 600 : 400} ${size}px system-ui, sans-serif`;
    const box = { x: positions[node.id].x, y: positions[node.id].y + node.size + 2 / scale,
                  half: context.measureText(text).width / 2 + size / 2 };
    const overlaps = (other) => Math.abs(other.x - box.x) < other.half + box.half && Math.abs(other.y - box.y) < size * 1.7;
    if (taken.some(overlaps)) continue;
    taken.push(box);
    if (node.major) taken.push({ ...positions[node.id], half: node.size });
    context.strokeText(text, box.x, box.y);
    context.fillText(text, box.x, box.y);
  }
}

network.on("afterDrawing", drawLabels);
network.on("hoverNode", ({ node }) => { hovered = node; canvas.style.cursor = "pointer"; });
network.on("blurNode", () => { hovered = undefined; canvas.style.cursor = ""; });
network.on("stabilizationIterationsDone", () => {
  network.setOptions({ physics: { enabled: false } });
  fit();
  canvas.ariaBusy = false;
});
