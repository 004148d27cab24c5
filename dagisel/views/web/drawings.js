// The two drawings that the page lays out itself, so that they work at any size of function.
'use strict';

const LEVEL_CLASSES = {divergent: 'divergent', uniform: 'uniform', 'uniform, in a VGPR': 'held'};
const CHARACTER = 6.65;  // pixels, in a node's font
const LINE = 13;

function shape(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function canvas(width, height, parts) {
  const head = shape('path', {d: 'M0 0L6 3L0 6z', fill: 'context-stroke'});
  const arrow = {id: 'arrow', markerWidth: 6, markerHeight: 6, refX: 6, refY: 3, orient: 'auto', markerUnits: 'userSpaceOnUse'};
  return shape('svg', {width, height}, shape('marker', arrow, head), ...parts);
}

function wrapped(text, columns, most) {
  const lines = text.match(new RegExp(`\\S.{0,${columns - 1}}(?= |$)|\\S{1,${columns}}`, 'g')) ?? [];
  return lines.length > most ? [...lines.slice(0, most - 1), lines[most - 1].slice(0, columns - 1) + '…'] : lines;
}

// `box` has a place, a size, its `lines` and then its faint `notes`.
function drawBox(box, classes, title, onClick) {
  const texts = [...box.lines, ...box.notes].map((text, at) =>
    shape('text', {x: box.x + 4, y: box.y + LINE * (at + 1), class: at < box.lines.length ? '' : 'faint'}, text));
  const outline = shape('rect', {x: box.x, y: box.y, width: box.width, height: box.height, rx: 4});
  const group = shape('g', {class: `box ${classes}`}, shape('title', {}, title), outline, ...texts);
  group.addEventListener('click', onClick);
  return group;
}

const sourcesOf = node => ['data', 'chain', 'phi'].flatMap(kind => (node[kind] ?? []).map(id => ({id, kind})));

// Rows of node ids: `depth` rows of operands, the centre, and `depth` rows of users. Each says how many it left out.
function neighbourhood(nodes, centre, depth, mostInRow) {
  if (!nodes[0].users) {
    nodes.forEach(node => { node.users = []; });
    nodes.forEach((node, id) => sourcesOf(node).forEach(source => nodes[source.id].users.push(id)));
  }
  const seen = new Set([centre]);
  const beyond = (row, next) => {
    const ids = [...new Set(row.ids.flatMap(next))].filter(id => !seen.has(id));
    ids.slice(0, mostInRow).forEach(id => seen.add(id));
    return {ids: ids.slice(0, mostInRow), hidden: Math.max(ids.length - mostInRow, 0)};
  };
  const rows = [{ids: [centre], hidden: 0}];
  for (let step = 0; step < depth; step++) {
    rows.unshift(beyond(rows[0], id => sourcesOf(nodes[id]).map(source => source.id)));
    rows.push(beyond(rows.at(-1), id => nodes[id].users));
  }
  return rows.filter(row => row.ids.length);
}

function drawNeighbourhood(nodes, centre, depth, room, onChoose) {
  const GAP = 8, NARROWEST = 96, RISE = 22;
  const rows = neighbourhood(nodes, centre, depth, Math.max(Math.floor(room / (NARROWEST + GAP)), 4) * depth);
  const width = Math.max(room, ...rows.map(row => row.ids.length * (NARROWEST + GAP) + GAP));
  const boxes = new Map(), parts = [];
  let y = GAP;
  for (const row of rows) {
    const columns = Math.floor(((width - GAP) / row.ids.length - GAP - 8) / CHARACTER);
    const made = row.ids.map(id => {
      const lines = nodes[id].lines.flatMap(line => wrapped(line.replace(/\[(%[sv]\d+)(?: %[sv]\d+){2,}]/g, '[$1…]'), columns, 4));
      if (lines.length > 5) lines.splice(4, Infinity, '…');
      const notes = nodes[id].name ? wrapped(nodes[id].name, columns, 1) : [];
      const longest = Math.max(...[...lines, ...notes].map(line => line.length));
      return {id, lines, notes, y, rank: rows.indexOf(row), width: longest * CHARACTER + 8, height: (lines.length + notes.length) * LINE + 5};
    });
    let x = (width - made.reduce((sum, box) => sum + box.width + GAP, -GAP)) / 2;
    for (const box of made) {
      boxes.set(box.id, Object.assign(box, {x}));
      x += box.width + GAP;
    }
    y += Math.max(...made.map(box => box.height)) + RISE;
    if (row.hidden) parts.push(shape('text', {x: GAP, y: y - RISE + 11, class: 'faint'}, `and ${row.hidden} more`));
  }
  for (const user of boxes.values()) {
    const sources = sourcesOf(nodes[user.id]).filter(({id}) => Math.abs(boxes.get(id)?.rank - user.rank) <= 1 && id !== user.id);
    sources.forEach(({id, kind}, at) => {
      const source = boxes.get(id), from = source.x + source.width / 2;
      const to = user.x + user.width * (at + 1) / (sources.length + 1);
      const [start, leave] = source.y < user.y ? [source.y + source.height, 14] : [source.y, -14];
      const [end, arrive] = source.y > user.y ? [user.y + user.height, 14] : [user.y, -14];
      const d = `M${from} ${start}C${from} ${start + leave} ${to} ${end + arrive} ${to} ${end}`;
      parts.push(shape('path', {d, class: `edge ${kind}`}));
    });
  }
  for (const box of boxes.values()) {
    const node = nodes[box.id], classes = `${LEVEL_CLASSES[node.level] ?? ''} ${box.id === centre ? 'chosen' : ''}`;
    parts.push(drawBox(box, classes, node.lines.join('\n'), () => onChoose(box.id)));
  }
  return canvas(width, y - GAP, parts);
}

// Blocks stand in one column. Edges that pass a block go round it: forward ones on the right, back ones on the left.
function drawControlFlow(blocks, chosen, room, onChoose) {
  const LANE = 9, RISE = 18, edges = [];
  blocks.forEach((block, from) => block.edges.forEach(([to, parks]) => edges.push({from, to, parks, back: to <= from})));
  const span = edge => Math.abs(edge.to - edge.from);
  const lanes = {true: [], false: []};
  for (const edge of edges.filter(edge => edge.to !== edge.from + 1).sort((a, b) => span(a) - span(b))) {
    const [low, high] = [Math.min(edge.from, edge.to), Math.max(edge.from, edge.to)];
    const side = lanes[edge.back], clear = other => other.to === edge.to || other.high <= low || other.low >= high;
    edge.lane = side.findIndex(lane => lane.every(clear));
    if (edge.lane < 0) edge.lane = side.push([]) - 1;
    side[edge.lane].push({low, high, to: edge.to});
  }
  const deepest = blocks.reduce((most, block) => Math.max(most, block.depth), 0);
  const x = 14 + LANE * lanes.true.length + 4 * deepest, right = 14 + LANE * lanes.false.length + 4 * deepest;
  const width = Math.min(Math.max(room - x - right, 200), 340);
  let y = 12;
  const boxes = blocks.map(block => {
    const lines = wrapped(block.name, Math.floor(width / CHARACTER) - 1, 2);
    const notes = block.notes.flatMap(note => wrapped(note, Math.floor(width / 5.6), 2));
    const box = {x, y, width, lines, notes, height: (lines.length + notes.length) * LINE + 6};
    y += box.height + RISE;
    return box;
  });
  const loops = blocks.flatMap((block, at) => {
    if (block.loop_last < 0) return [];
    const last = boxes[block.loop_last], margin = 4 * (deepest - block.depth + 1), top = boxes[at].y - 5;
    return [shape('rect', {class: 'loop', x: x - margin, y: top, width: width + 2 * margin, height: last.y + last.height + 5 - top, rx: 5})];
  });
  const paths = edges.map(({from, to, parks, back, lane}) => {
    const start = boxes[from].y + boxes[from].height, end = boxes[to].y;
    const side = back ? x : x + width, out = (back ? -1 : 1) * (LANE * (lane + 1) + 4 * deepest);
    const d = lane === undefined ? `M${x + width / 2} ${start}V${end}` : `M${side} ${start - 5}h${out}V${end + 6}H${side}`;
    return shape('path', {d, class: `edge ${back ? 'back' : parks ? 'parks' : ''}`});
  });
  const drawn = blocks.map((block, at) => {
    const classes = `${block.diverges ? 'divergent' : ''} ${at === chosen ? 'chosen' : ''}`;
    return drawBox(boxes[at], classes, [block.name, ...block.notes].join('\n'), () => onChoose(block));
  });
  return canvas(x + width + right, y, [...loops, ...paths, ...drawn]);
}
