// The page's state is its address: the function, what each pane shows, and the chosen row. Everything follows from it.

const STAGES = ['built', 'combined', 'legalized', 'selected', 'scheduled'];
const LISTS = ['source', 'IR', ...STAGES, 'assembly'];
const DRAWING = 'drawing: ';
const CHUNK = 64;  // rows
const MOST_PANES = 4;
const ROOM_FOR_THREE = 1600;  // pixels
const byId = id => document.getElementById(id);
const parsed = [];
const panes = [];  // the last is the one over the account
let state, code;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function load(number) {
  if (parsed[number]) return parsed[number];
  const data = JSON.parse(document.querySelectorAll('script[type="application/json"]')[number].textContent);
  const levels = {};
  for (const stage of STAGES.filter(stage => data.graphs[stage])) {
    for (const row of data.panes[stage].filter(row => 'node' in row)) {
      const {keys, level} = data.graphs[stage][row.node];
      Object.assign(row, {keys, level});
      if (keys && level && stage === 'built') levels[keys[0]] = level;
    }
  }
  data.panes.IR.forEach(row => { row.level = levels[row.keys?.[0]]; });
  data.views = [
    ...LISTS.filter(view => data.panes[view]), ...STAGES.filter(stage => data.graphs[stage]?.length).map(stage => DRAWING + stage),
    ...data.cfg.length ? ['control flow'] : [], ...data.pressure ? ['pressure'] : [],
  ];
  return parsed[number] = data;
}

const isLive = row => Boolean(row.keys || row.about || 'node' in row);
const chosenRow = () => code.panes[state.view]?.[state.row];
const chosenKeys = () => (state.view === 'source' ? chosenRow()?.keys : chosenRow()?.keys?.slice(0, 1)) ?? [];
const rowWith = (view, test) => code.panes[view]?.findIndex(test) ?? -1;

function readAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  const option = byId('function').options[Number(query.get('function'))];
  const number = option && !option.disabled ? option.index : 0, {views, hasSource} = load(number);
  const first = !hasSource ? ['IR'] : innerWidth < ROOM_FOR_THREE ? ['source'] : ['source', 'IR'];
  const usual = [...first, views.findLast(view => LISTS.includes(view)), views.findLast(view => /^drawing: (built|selected)/.test(view)) ?? 'IR'];
  const asked = query.getAll('pane').slice(0, MOST_PANES + 1), isGood = asked.length > 1 && asked.every(view => views.includes(view));
  const shown = isGood ? asked : [...new Set(usual.slice(0, -1)), usual.at(-1)];
  return {number, shown, view: query.get('view'), row: Number(query.get('row'))};
}

function go(changes, replace = false) {
  const next = {...state, ...changes};
  const pairs = [['function', next.number], ...next.shown.map(view => ['pane', view])];
  const address = '#' + new URLSearchParams(next.view ? [...pairs, ['view', next.view], ['row', next.row]] : pairs);
  if (address !== location.hash) history[replace ? 'replaceState' : 'pushState'](null, '', address);
  show();
}

function choose(view, row, replace = false) {
  if (row >= 0) go({view, row}, replace);
}

const chooseKey = key => choose('IR', rowWith('IR', row => row.keys?.includes(key)));

// Brings an element into its pane's view, if it is out of it.
function reveal(body, target) {
  for (let round = 0; target && round < 3; round++) {  // rows have their true heights only once they are near
    const pane = body.getBoundingClientRect(), at = target.getBoundingClientRect();
    if (at.top >= pane.top && at.bottom <= pane.bottom && at.left >= pane.left && at.right <= pane.right) return;
    target.scrollIntoView({block: 'center', inline: 'center'});
  }
}

class Pane {
  constructor(isSide) {
    this.menu = element('select', {className: 'view', ariaLabel: 'What this pane shows'});
    this.depth = element('select', {ariaLabel: 'Depth'}, ...[1, 2, 3].map(depth => new Option(`depth ${depth}`, depth)));
    this.close = element('button', {className: 'close', ariaLabel: 'Close this pane', textContent: '×', hidden: isSide});
    this.body = element('div', {className: 'body', tabIndex: 0});
    this.section = element('section', {}, element('div', {className: 'bar'}, this.menu, this.depth, this.close), this.body);
    this.menu.onchange = () => go({shown: state.shown.with(panes.indexOf(this), this.menu.value)});
    this.close.onclick = () => go({shown: state.shown.toSpliced(panes.indexOf(this), 1)});
    this.depth.onchange = () => this.update();
    this.body.onclick = event => {
      const row = event.target.closest('.row.live');
      if (row) choose(this.view, this.rows.indexOf(row));
    };
    this.body.onkeydown = event => this.step(event);
  }

  show(view) {
    if (view !== this.view || code !== this.code) {
      Object.assign(this, {view, code, rows: [], lit: []});
      this.section.dataset.view = this.body.ariaLabel = view;
      this.menu.replaceChildren(...code.views.map(each => new Option(each, each, false, each === view)));
      this.depth.hidden = !view.startsWith(DRAWING);
      this.body.replaceChildren(...code.panes[view] ? this.makeRows(code.panes[view]) : []);
      this.body.scrollTo(0, 0);
    }
    this.update();
  }

  makeRows(rows) {
    const digits = rows.reduce((most, row) => Math.max(most, String(row.number ?? '').length), 0);
    this.body.style.setProperty('--gutter', `${digits}ch`);
    this.rows = rows.map(row => {
      const [, text, comment] = this.view === 'source' ? ['', row.text] : row.text.match(/^(.*?)( ; .*)?$/s);
      const className = `row ${isLive(row) ? 'live' : ''} ${LEVEL_CLASSES[row.level] ?? ''}`;
      const made = element('div', {className}, text, ...comment ? [element('i', {}, comment)] : []);
      if (row.number) made.dataset.number = row.number;
      return made;
    });
    return Array.from({length: Math.ceil(rows.length / CHUNK)}, (_, at) => {
      const part = this.rows.slice(at * CHUNK, (at + 1) * CHUNK);
      return element('div', {className: 'chunk', style: `contain-intrinsic-height: auto ${part.length * 17}px`}, ...part);
    });
  }

  update() {
    if (code.panes[this.view]) this.light();
    else if (this.view === 'pressure') this.plot();
    else this.draw();
  }

  light() {
    const keys = chosenKeys(), rows = code.panes[this.view];
    this.lit.forEach(row => row.classList.remove('lit', 'chosen'));
    this.lit = this.rows.filter((_, at) => rows[at].keys?.some(key => keys.includes(key)));
    this.lit.forEach(row => row.classList.add('lit'));
    const chosen = this.view === state.view ? this.rows[state.row] : undefined;
    if (chosen) this.lit.push(chosen);
    chosen?.classList.add('chosen');
    reveal(this.body, chosen ?? this.rows[nearestRow(this.view)]);
  }

  draw() {
    const room = this.body.offsetWidth - 17, stage = this.view.slice(DRAWING.length);
    let drawing;
    if (this.view === 'control flow') {
      const [key] = chosenKeys(), ends = code.cfg.map(block => block.key).filter(end => key >= 0 && end >= key);
      const chosen = code.cfg.findIndex(block => block.key === Math.min(...ends));
      drawing = drawControlFlow(code.cfg, chosen, room, block => chooseKey(block.key));
    } else if (nearestRow(stage) >= 0) {
      const pick = id => choose(stage, rowWith(stage, row => row.node === id));
      drawing = drawNeighbourhood(code.graphs[stage], code.panes[stage][nearestRow(stage)].node, Number(this.depth.value), room, pick);
    }
    const note = chosenRow() ? `What you chose has no node once the DAG is ${stage}.` : 'Choose a value to see its node, with its operands and its users.';
    this.body.replaceChildren(drawing ?? element('p', {className: 'note'}, note));
    reveal(this.body, this.body.querySelector('.chosen'));
  }

  plot() {
    const {svg, lines, text} = code.pressure;
    if (!this.body.firstChild) {
      this.body.append(new DOMParser().parseFromString(svg, 'image/svg+xml').documentElement, element('div', {className: 'prose'}, ...paragraphs(text)));
      this.body.firstChild.append(shape('path', {class: 'cursor'}));
    }
    const area = this.body.querySelector('.area'), {x, y, width, height} = area.getBBox();
    area.onclick = event => {
      const box = area.getBoundingClientRect(), line = lines[Math.floor((event.clientX - box.left) / box.width * lines.length)];
      choose('assembly', rowWith('assembly', row => row.number === line));
    };
    const at = lines.indexOf(code.panes.assembly[nearestRow('assembly')]?.number);
    this.body.querySelector('.cursor').setAttribute('d', at < 0 ? '' : `M${x + (at + 0.5) * width / lines.length} ${y}v${height}`);
  }

  step(event) {
    const rows = code.panes[this.view], here = nearestRow(this.view);
    if (!rows || event.altKey || event.ctrlKey || event.metaKey) return;
    const targets = {
      ArrowDown: () => rows.findIndex((row, at) => at > here && isLive(row)),
      ArrowUp: () => rows.findLastIndex((row, at) => at < here && isLive(row)),
      Home: () => rows.findIndex(isLive),
      End: () => rows.findLastIndex(isLive),
      Enter: () => here >= 0 ? here : rows.findIndex(isLive),
    };
    if (!targets[event.key]) return;
    event.preventDefault();
    choose(this.view, targets[event.key](), this.view === state.view);
  }
}

// The row of a listing that stands best for the choice: its own work, before any wait or hint for it.
function nearestRow(view) {
  if (view === state.view) return chosenRow() ? state.row : -1;
  const keys = chosenKeys();
  const tests = [
    row => keys.includes(row.keys?.[0]) && !/^\s*s_(wait|delay)/.test(row.text),
    row => row.keys?.some(key => keys.includes(key)),
  ];
  return tests.map(test => rowWith(view, test)).find(at => at >= 0) ?? -1;
}

function link(text, action) {
  return element('a', {href: '#', onclick: event => { event.preventDefault(); action(); }}, text);
}

// Splits a sentence into text, code and links.
function linked(sentence) {
  const parts = sentence.split(/(`[^`]*`|%"[^"]*"|%[-\w$.]*[-\w$]|assembly lines? \d+(?:, \d+(?=,|$))*|\bline \d+)/);
  return parts.flatMap((part, at) => {
    if (at % 2 === 0) return part;
    if (part[0] === '`') return element('code', {}, part.slice(1, -1));
    if (part[0] === '%') return part in code.names ? link(part, () => chooseKey(code.names[part])) : part;
    const view = part.startsWith('line') ? 'IR' : 'assembly';
    return part.split(/(?<=, )/).map(words => {
      const number = Number(words.match(/\d+/)[0]);
      return link(words, () => choose(view, rowWith(view, row => row.number === number)));
    });
  });
}

function paragraphs(told) {
  return told.map(lines => element('p', {}, ...lines.map(at => {
    const line = code.strings[at], indent = line.length - line.trimStart().length;
    return element('span', {style: `margin-left: ${6 * Math.min(indent, 4)}px`}, ...linked(line.trimStart()));
  })));
}

function tell() {
  const row = chosenRow(), keys = row?.keys ?? [], parts = [];
  if (!row) {
    parts.push(element('h2', {}, 'How to read this page'), ...[...byId('help').children].map(part => part.cloneNode(true)));
  } else if (state.view !== 'IR') {
    parts.push(element('h2', {}, `${state.view}${row.number ? ` line ${row.number}` : ''}: ${row.text.trim()}`));
    parts.push(...paragraphs(row.about ?? []));
    const names = Object.keys(code.names).filter(name => keys.includes(code.names[name]));
    if (!row.about && keys.length > 1 && names.length) parts.push(element('p', {}, ...linked(`It has the work of ${names.join(', ')}.`)));
    if (!row.about && !keys.length) parts.push(element('p', {}, 'The compiler added it, for no one value of the IR.'));
  }
  const [heading, ...rest] = code.accounts[keys[0]] ?? [];
  if (heading) parts.push(element('h2', {}, code.strings[heading[0]].replace(/^.*?:(\d+): /, 'line $1: ')), ...paragraphs(rest));
  if (!parts.length) parts.push(element('h2', {}, row.text.trim()));
  byId('account').replaceChildren(...parts);
  byId('account').scrollTop = 0;
}

function show() {
  state = readAddress();
  code = load(state.number);
  byId('function').selectedIndex = state.number;
  byId('chip').textContent = code.chip ?? '';
  Object.assign(byId('failure'), {textContent: code.failure, hidden: !code.failure});
  byId('add').disabled = state.shown.length > MOST_PANES;
  if (!panes.length) byId('side').append((panes[0] = new Pane(true)).section);
  while (panes.length > state.shown.length) panes.splice(-2, 1)[0].section.remove();
  while (panes.length < state.shown.length) {
    panes.splice(-1, 0, new Pane(false));
    byId('panes').append(panes.at(-2).section);
  }
  panes.forEach((pane, at) => {
    pane.close.disabled = panes.length <= 2;
    pane.show(state.shown[at]);
  });
  tell();
}

// Finds the definition of a value, and then each row with the text in the listings that are shown.
function search(step) {
  const text = byId('search').value.trim(), lower = text.toLowerCase();
  const key = code.names[text.startsWith('%') ? text : `%${text}`];
  const defined = key === undefined ? -1 : rowWith('IR', row => row.keys?.includes(key));
  const found = defined >= 0 ? [['IR', defined]] : [];
  for (const view of text ? new Set([...state.shown, 'IR', 'assembly']) : []) {
    code.panes[view]?.forEach((row, at) => {
      if (isLive(row) && row.text.toLowerCase().includes(lower) && (view !== 'IR' || at !== defined)) found.push([view, at]);
    });
  }
  const here = found.findIndex(([view, row]) => view === state.view && row === state.row);
  const next = step && here >= 0 ? (here + step + found.length) % found.length : 0;
  byId('found').textContent = found.length ? `${next + 1} of ${found.length}` : text && 'not found';
  if (found.length) choose(...found[next], !step);
}

byId('function').onchange = event => go({number: event.target.selectedIndex, view: null, shown: code.failure ? [] : state.shown});
byId('add').onclick = () => {
  const view = ['IR', 'assembly', ...STAGES.slice(2), ...code.views].find(each => code.views.includes(each) && !state.shown.includes(each));
  go({shown: state.shown.toSpliced(-1, 0, view ?? 'IR')});
};
byId('search').oninput = () => search(0);
byId('search').onkeydown = event => { if (event.key === 'Enter') search(event.shiftKey ? -1 : 1); };
addEventListener('keydown', event => {
  if (event.key === '/' && event.target !== byId('search')) {
    event.preventDefault();
    byId('search').select();
  }
});
addEventListener('popstate', show);
addEventListener('resize', () => panes.forEach(pane => pane.update()));
show();
