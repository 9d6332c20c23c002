// Brings an assignment's page to life. Its markup comes from templates/in-page.html.
import { Python, Stopped } from "./python.js";
import { Draft } from "./store.js";

const MOST_BYTES = 100e6;
const CELL_BREAK = /\n*^# %%$\n?/m;
const LABELS = { passed: "✓ Passed", not_started: "Not started" };

const folder = new URL(".", document.currentScript.src);
const $ = (selector, within = document) => within.querySelector(selector);
const blank = $("#blank-notebook").textContent;
const { cells: blankCells, metadata } = JSON.parse(blank);
const assignment = metadata.course.assignment;
const python = new Python(new URL("worker.js", folder), assignment);
const isStub = (cell) => cell.metadata.tags.includes("course-stub");
const round = (points) => Math.round(points * 100) / 100;
const exercises = [];
let queue = Promise.resolve();
let jobs = 0;
let hasEditors = false;

class Exercise {
  constructor(cell, shown) {
    this.name = cell.metadata.course.exercise;
    this.points = cell.metadata.course.points;
    this.draft = new Draft(assignment, this.name, cell.source.join(""));
    this.box = $("#exercise-template").content.firstElementChild.cloneNode(true);
    this.box.id = `answer-${this.name}`;
    this.feedback = $(".feedback", this.box);
    this.area = $("textarea", this.box);
    this.area.ariaLabel = `Your code for ${this.name}`;
    this.area.before($("pre", shown));
    this.area.previousSibling.inert = true;
    this.setText = (text) => (this.area.value = text);
    this.dot = Object.assign(document.createElement("a"), { href: `#${this.box.id}` });
    $(".dots").append(this.dot);
    shown.replaceWith(this.box);

    this.area.onfocus = loadEditors;
    this.area.oninput = () => this.edit(this.area.value);
    $(".check", this.box).onclick = () => this.check();
    $(".stop", this.box).onclick = () =>
      python.stop(new Stopped("You stopped this check.", { cause: this }));
    $(".reset", this.box).onclick = () => this.replace(this.draft.stub);
    $("select", this.box).onchange = ({ target }) => this.replace(target.value);
    const onKey = (event) => {
      if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      event.stopPropagation();
      this.check();
    };
    $(".code", this.box).addEventListener("keydown", onKey, true);
    // Sphinx does not know an editor for a text field, and would take "/" as its search key.
    $(".code", this.box).onkeydown = (event) => event.stopPropagation();
  }

  get isChecked() {
    return this.draft.result?.code === this.draft.code;
  }

  edit(code) {
    if (code === this.draft.code) return;
    this.draft.code = code;
    this.draft.save();
    showAll();
    python.start().catch(() => {}); // so that it is ready by the first check, which reports faults
  }

  replace(code, isOneOfMany = false) {
    this.draft.replace(code);
    this.feedback.replaceChildren();
    showAll();
    loadEditors();
    if (python.isReady && !isOneOfMany) markChanged();
  }

  check() {
    if (this.isBusy) return;
    this.isBusy = true;
    this.show();
    enqueue(async () => {
      try {
        await python.start();
        this.show();
        await this.mark(true);
      } catch (error) {
        this.feedback.textContent = error.message;
      }
      this.isBusy = false;
      showAll();
      if (python.isReady) markChanged();
    });
  }

  // Check this exercise if that was asked for, or if any code that it depends on has changed.
  async mark(wasAsked) {
    const [work, code, before] = [notebook(), this.draft.code, this.draft.result];
    const digest = folder.pathname + (await python.ask("digests", work))[this.name];
    let result = before;
    if (wasAsked || digest !== before?.digest) {
      try {
        result = await python.ask("check", work, this.name);
        // The checks escape all that a student wrote or printed.
        if (wasAsked || this.feedback.hasChildNodes()) this.feedback.innerHTML = result.html;
      } catch (error) {
        // The Stop button of an exercise that was waiting its turn is no verdict on this one.
        if (!(error instanceof Stopped) || (error.cause ?? this) !== this) throw error;
        result = { status: "failed", score: 0 };
        this.feedback.textContent = error.message;
      }
    }
    this.draft.refresh();
    this.draft.result = { status: result.status, score: result.score, digest, code };
    // An untouched stub is not stored, so that a new version of the site can improve it.
    if (this.draft.seen !== undefined || code !== this.draft.stub) this.draft.save();
    if (wasAsked && python.isReady) {
      showAll();
      const output = await python.ask("experiments", work, this.name);
      this.feedback.insertAdjacentHTML("beforeend", output);
    }
  }

  show() {
    const { code, stub, result, earlier } = this.draft;
    let state = code === stub ? "not_started" : "edited";
    if (this.isChecked) state = result.status;
    let label = "Not checked yet";
    if (state !== "edited") {
      const score = this.isChecked ? round(result.score) : 0;
      label = `${LABELS[state] ?? "Not right yet"} · ${score}\u00a0of\u00a0${this.points}`;
    }
    this.dot.title = this.dot.ariaLabel = `${this.name}: ${label}`;
    this.box.dataset.state = this.dot.dataset.state = state;
    if (this.isBusy) label = python.isReady ? "Checking…" : "Loading Python…";
    if ($(".state", this.box).textContent !== label) $(".state", this.box).textContent = label;
    this.box.classList.toggle("busy", Boolean(this.isBusy));
    this.setText(code);
    $(".reset", this.box).hidden = code === stub;
    const menu = $("select", this.box);
    const option = ({ code, time }) => new Option(new Date(time).toLocaleString(), code);
    menu.replaceChildren(menu[0], ...earlier.map(option));
    menu.selectedIndex = 0;
    menu.hidden = !earlier.length;
  }
}

function enqueue(job) {
  const count = (change) => {
    jobs += change;
    $(".score-bar").ariaBusy = jobs > 0;
  };
  count(1);
  queue = queue
    .then(job)
    .catch((error) => say(error.message))
    .finally(() => count(-1));
}

// One job each, in turn, so that a check which the student asks for need not wait for them all.
function markChanged([next, ...rest] = exercises) {
  if (!next) return;
  enqueue(async () => {
    await next.mark(false).catch((error) => say(error.message));
    showAll();
    markChanged(python.isReady ? rest : []);
  });
}

function say(message) {
  $(".score-bar .message").textContent = message;
}

function isAtRisk() {
  return exercises.some(({ draft }) => !draft.isSaved);
}

function showAll() {
  for (const exercise of exercises) exercise.show();
  const sum = (of) => round(exercises.reduce((total, exercise) => total + of(exercise), 0));
  const score = sum((exercise) => (exercise.isChecked ? exercise.draft.result.score : 0));
  $(".score-bar .total").textContent = `${score} of ${sum(({ points }) => points)} points`;
  $(".score-bar .unsaved").hidden = !isAtRisk();
}

function loadEditors() {
  if (hasEditors) return;
  hasEditors = true;
  import(new URL("editor.js", folder).href).then(
    ({ upgrade }) => {
      for (const one of exercises) one.setText = upgrade(one.area, (code) => one.edit(code));
    },
    () => {}, // The plain text areas go on working.
  );
}

// The released notebook, with the editors' text in place of the stubs.
function notebook() {
  const cells = blankCells.flatMap((cell) => {
    if (!isStub(cell)) return cell;
    const { draft } = exercises.find(({ name }) => name === cell.metadata.course.exercise);
    const part = (source, i) => ({ ...cell, id: i ? `${cell.id}-${i}` : cell.id, source });
    return draft.code.split(CELL_BREAK).map(part);
  });
  return JSON.stringify({ ...JSON.parse(blank), cells }, null, 1);
}

function download(event) {
  event.preventDefault();
  const href = URL.createObjectURL(new Blob([notebook()], { type: "application/x-ipynb+json" }));
  Object.assign(document.createElement("a"), { href, download: `${assignment}.ipynb` }).click();
  if (python.isReady) markChanged(); // so that the score is that of the file
}

async function load(file) {
  say(`Reading ${file.name}…`);
  let answers;
  try {
    if (file.size > MOST_BYTES) throw new Error(`${file.name} is over ${MOST_BYTES / 1e6} MB`);
    answers = await python.ask("answers", blank, file.name, await file.arrayBuffer());
  } catch (error) {
    return say(`Nothing was changed: ${error.message}`);
  }
  const found = exercises.filter(({ name }) => name in answers);
  for (const exercise of found) exercise.replace(answers[exercise.name], true);
  say(
    `Loaded ${found.length} of ${exercises.length} answers. Any that they replace are under Earlier versions.`,
  );
  markChanged();
}

function refresh({ key }) {
  for (const { draft } of exercises) if (!key || key === draft.key) draft.refresh();
  showAll();
  if (exercises.some(({ draft }) => draft.code !== draft.stub)) loadEditors();
}

if (location.protocol !== "file:") {
  const shown = document.querySelectorAll(".tag_course-stub");
  exercises.push(...blankCells.filter(isStub).map((cell, i) => new Exercise(cell, shown[i])));
  document.body.classList.add("in-page");
  for (const link of document.querySelectorAll(".download-notebook, .download-work")) {
    link.onclick = download;
  }
  const chooser = $(".score-bar input");
  $(".load-work").onclick = () => chooser.click();
  chooser.onchange = () => {
    const [file] = chooser.files;
    if (file) enqueue(() => load(file).finally(() => (chooser.value = "")));
  };
  addEventListener("input", () => say(""));
  addEventListener("storage", refresh);
  addEventListener("pageshow", refresh);
  addEventListener("beforeunload", (event) => isAtRisk() && event.preventDefault());
  refresh({});
}
