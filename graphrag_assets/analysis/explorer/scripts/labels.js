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
