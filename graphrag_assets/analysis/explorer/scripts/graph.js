// The labels of the drawing. They never overlap, and each can be clicked.

let labelBoxes = [];

/** In order of importance, each label that still has room: zooming in shows more. */
function drawLabels(context, network, nodes, first) {
  const scale = network.getScale();
  const [size, taken] = [12 / scale, []];
  const positions = network.getPositions();
  Object.assign(context, { textAlign: "center", textBaseline: "top", lineJoin: "round", lineWidth: 3 / scale,
                           strokeStyle: themed("surface"), fillStyle: themed("ink") });
  const rank = (node) => (first.includes(node.id) ? first.indexOf(node.id) : first.length);
  labelBoxes = [];
  for (const node of [...nodes].sort((a, b) => rank(a) - rank(b))) {
    if (!positions[node.id]) continue;
    const letters = [...node.name];
    const text = letters.length > 28 && node.id !== first[0] ? `${letters.slice(0, 26).join("")}…` : node.name;
    context.font = `${first.includes(node.id) || node.major ? 600 : 400} ${size}px system-ui, sans-serif`;
    const box = { id: node.id, x: positions[node.id].x, y: positions[node.id].y + node.size + 2 / scale,
                  half: context.measureText(text).width / 2, height: size * 1.1 };
    const overlaps = (other) =>
      Math.abs(other.x - box.x) < other.half + box.half + size && Math.abs(other.y - box.y) < size * 1.7;
    if (taken.some(overlaps)) continue;
    taken.push(box);
    labelBoxes.push(box);
    if (node.major) taken.push({ ...positions[node.id], half: node.size });
    context.strokeText(text, box.x, box.y);
    context.fillText(text, box.x, box.y);
  }
}

/** The entity whose label is at a point of the canvas. */
function labelAt({ x, y }) {
  return labelBoxes.find((box) => Math.abs(x - box.x) <= box.half && y >= box.y && y <= box.y + box.height)?.id;
}

function themed(name) {
  return getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
}

// The drawing: its layout, its colours, and what a click on it means.

const canvas = byId("graph");
const network = new vis.Network(canvas, {}, {
  nodes: { shape: "dot", borderWidth: 1, borderWidthSelected: 3 },
  edges: { smooth: false, selectionWidth: 0.2, arrowStrikethrough: false },
  layout: { improvedLayout: false, randomSeed: 1 },
  // The address decides what is selected.
  interaction: { selectable: false },
  physics: { solver: "forceAtlas2Based", stabilization: { iterations: 90, fit: false },
             forceAtlas2Based: { gravitationalConstant: -70, centralGravity: 0.018, springConstant: 0.07 } },
});
const MOST_ARROWS = 150;
let drawn = { nodes: [], edges: [] };
let selected = [];
let hovered;

/** `drawing` is as the source gives it. Its entities come in order of importance. */
function draw(drawing) {
  const { entities, relationships } = drawing;
  const groups = [...new Set(entities.map((entity) => entity.group))];
  const highest = Math.max(1, ...entities.map((entity) => entity.degree));
  // A larger graph is seen from further away.
  const zoom = Math.max(1, Math.sqrt(entities.length / 60));
  const [ink, surface, bridge] = ["ink", "surface", "tie"].map(themed);

  const nodes = entities.map((entity, position) => {
    const background = colourOf(entity.colour);
    // Each community starts in a place of its own, so that few iterations are needed.
    const [home, offset] = [spiral(groups.indexOf(entity.group), 170), spiral(position, 6)];
    return {
      id: entity.id, name: entity.title, x: home.x + offset.x, y: home.y + offset.y,
      size: Math.sqrt(zoom) * (6 + 18 * Math.sqrt(entity.degree / highest)), major: entity.degree > highest * 0.6,
      color: { background, border: surface, highlight: { background, border: ink } },
    };
  });
  // If every relationship between communities pulled, a dense graph would be one ball.
  let bridges = 3 * groups.length;
  const edges = relationships.map((tie) => {
    const [from, to] = [entities[tie.source], entities[tie.target]];
    const shared = from.group !== null && from.group === to.group;
    return {
      id: `${from.id}/${to.id}`, from: from.id, to: to.id, physics: shared || bridges-- > 0,
      length: shared ? 60 : 240, width: zoom * Math.min(4, 1 + Math.log(Math.max(1, tie.weight))),
      arrows: { to: { enabled: relationships.length <= MOST_ARROWS, scaleFactor: 0.45 } },
      color: { color: shared ? colourOf(from.colour) : bridge, highlight: ink, opacity: shared ? 0.55 : 0.35 },
    };
  });
  drawn = { drawing, nodes, edges };
  hovered = undefined;
  canvas.ariaBusy = nodes.length > 0;
  network.setOptions({ physics: { enabled: true } });
  // An unseen anchor holds each community together, even where its members in view are not related.
  const anchors = groups.map((_, id) => ({ id, hidden: true, ...spiral(id, 170) }));
  const tethers = entities.filter((entity) => entity.group !== null || !entity.degree).map((entity) => (
    { from: entity.id, to: groups.indexOf(entity.group), hidden: true, length: 50 }));
  network.setData({ nodes: [...nodes, ...anchors], edges: [...edges, ...tethers] });
}

function spiral(position, spacing) {
  const radius = spacing * Math.sqrt(position);
  return { x: radius * Math.cos(position * 2.4), y: radius * Math.sin(position * 2.4) };
}

/** One entity, the two ends of a relationship, or nothing. */
function select(ids = selected) {
  selected = ids;
  const nodes = drawn.nodes.filter((node) => ids.includes(node.id)).map((node) => node.id);
  const edges = drawn.edges.filter((edge) => ids.includes(edge.from) && ids.includes(edge.to)).map((edge) => edge.id);
  network.setSelection({ nodes, edges }, { highlightEdges: ids.length === 1 });
}

function fit() {
  if (!canvas.clientWidth || !drawn.nodes.length) return;
  network.setSize("100%", "100%");
  network.fit({ nodes: drawn.nodes.map((node) => node.id), maxZoomLevel: 1.6 });
  // Room for the outermost labels.
  network.moveTo({ scale: network.getScale() * 0.9 });
}

/** A label lies on top, so it comes before whatever is beneath it. */
function entityAt(point) {
  return labelAt(network.DOMtoCanvas(point)) ?? network.getNodeAt(point);
}

network.on("afterDrawing", (context) => drawLabels(context, network, drawn.nodes, [hovered, ...selected]));
network.on("stabilizationIterationsDone", () => {
  network.setOptions({ physics: { enabled: false } });
  fit();
  canvas.ariaBusy = false;
});
network.on("click", ({ pointer }) => {
  const entity = entityAt(pointer.DOM);
  const beneath = entity ? undefined : network.getEdgeAt(pointer.DOM);
  const edge = drawn.edges.find(({ id }) => id === beneath);
  if (entity && String(selected) !== entity) go(links.entity(entity));
  else if (edge) go(links.relationship(edge.from, edge.to));
});
network.on("doubleClick", ({ pointer }) => {
  const entity = entityAt(pointer.DOM);
  if (entity) go(links.around(entity));
});
network.on("dragEnd", () => select());
canvas.onmousemove = ({ offsetX, offsetY }) => {
  const entity = entityAt({ x: offsetX, y: offsetY });
  if (entity === hovered) return;
  hovered = entity;
  canvas.style.cursor = entity ? "pointer" : "";
  network.redraw();
};
byId("fit").onclick = fit;
new ResizeObserver(fit).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  if (drawn.drawing) draw(drawn.drawing);
  select();
};
