// A line over time, with a dashed guide and a readout under the pointer.

import { duration } from "./format.js";

/**
 * @typedef {{ age: number, value: number | null, guide: number | null }} Sample
 * @typedef {{ title: string, note: string, tone: string, format: (value: number) => string, range?: [number, number] }} Look
 */

const MARGIN = { left: 50, right: 4, top: 10, bottom: 20 };

/** @param {ParentNode} parent @param {string} selector @returns {HTMLElement} */
export function find(parent, selector) {
  const found = parent.querySelector(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return /** @type {HTMLElement} */ (found);
}

/** @param {string} id @returns {HTMLElement} */
export function fromTemplate(id) {
  const { content } = /** @type {HTMLTemplateElement} */ (find(document, `template#${id}`));
  return document.importNode(find(content, "*"), true);
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {string} [text] @returns {SVGElement} */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** The first round number at or above `value`. @param {number} value @returns {number} */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 1.5, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** Splits a series where it has no value. @param {([number, number] | null)[]} points @returns {[number, number][][]} */
function stretches(points) {
  /** @type {[number, number][][]} */
  const found = [[]];
  for (const point of points) {
    if (point) found[found.length - 1].push(point);
    else found.push([]);
  }
  return found.filter((stretch) => stretch.length > 0);
}

export class Chart {
  element = fromTemplate("chart");
  #svg = find(this.element, "svg");
  #look;
  /** @type {Sample[]} */
  #samples = [];
  #span = 1;
  /** @type {number | null} */
  #pointer = null;

  /** @param {Look} look */
  constructor(look) {
    this.#look = look;
    this.element.dataset.tone = look.tone;
    find(this.element, ".title").textContent = look.title;
    this.#svg.setAttribute("aria-label", `${look.title} over time`);
    this.#svg.addEventListener("pointermove", (event) =>
      this.#point(event.clientX - this.#svg.getBoundingClientRect().left),
    );
    this.#svg.addEventListener("pointerleave", () => this.#point(null));
    new ResizeObserver(() => this.#draw()).observe(this.#svg);
  }

  /** @param {Sample[]} samples oldest first @param {number} span the seconds across the chart */
  update(samples, span) {
    this.#samples = samples.filter(({ age }) => age <= span);
    this.#span = span;
    this.#draw();
  }

  /** @param {number | null} x */
  #point(x) {
    this.#pointer = x;
    this.#draw();
  }

  #draw() {
    const { format, note, range: [least, most] = [0, Infinity] } = this.#look;
    const { width, height } = this.#svg.getBoundingClientRect();
    const [left, right, floor] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
    const highest = Math.max(0, ...this.#samples.flatMap(({ value, guide }) => [value ?? 0, guide ?? 0]));
    const ceiling = Math.min(most, highest > 0 ? roundUp(Math.max(least, highest)) : 1);
    const x = (/** @type {number} */ age) => right - (age / this.#span) * (right - left);
    const y = (/** @type {number} */ value) => floor - (value / ceiling) * (floor - MARGIN.top);
    const trace = (/** @type {"value" | "guide"} */ series) =>
      stretches(
        this.#samples.map((sample) => (sample[series] === null ? null : [x(sample.age), y(sample[series])])),
      );

    const axes = [0, ceiling / 2, ceiling].flatMap((level) => [
      shape("line", { class: "grid", x1: left, x2: right, y1: y(level), y2: y(level) }),
      shape("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, level > 0 ? format(level) : "0"),
    ]);
    const times = [
      shape("text", { x: left, y: height - 5 }, `${duration(this.#span)} ago`),
      shape("text", { x: right, y: height - 5, "text-anchor": "end" }, "now"),
    ];
    const guides = trace("guide").map((points) =>
      shape("polyline", { class: "guide", points: points.join(" ") }),
    );
    const lines = trace("value").flatMap((points) => {
      const [first, last] = [points[0], points[points.length - 1]];
      return [
        shape("polygon", {
          class: "area",
          points: [[first[0], floor], ...points, [last[0], floor]].join(" "),
        }),
        points.length > 1
          ? shape("polyline", { class: "line", points: points.join(" ") })
          : shape("circle", { class: "line", cx: last[0], cy: last[1], r: 1 }),
      ];
    });
    this.#svg.replaceChildren(...axes, ...times, ...guides, ...lines);

    const pointer = this.#pointer;
    const distance = (/** @type {Sample} */ sample) => Math.abs(x(sample.age) - (pointer ?? right));
    const shown = this.#samples.toSorted((a, b) => distance(a) - distance(b)).at(0);
    const value = shown?.value ?? null;
    find(this.element, ".value").textContent = value === null ? "–" : format(value);
    find(this.element, ".note").textContent =
      shown && pointer !== null ? `At ${new Date(Date.now() - shown.age * 1000).toLocaleString()}` : note;
    if (shown && value !== null)
      this.#svg.append(shape("circle", { class: "dot", cx: x(shown.age), cy: y(value), r: 3 }));
  }
}
