// Pan and zoom, by mouse, touch and keys.

const ZOOMS = [0.03, 2];
const LEGIBLE = 0.66;
const MARGIN = 32;

export class Viewport {
  x = 0;
  y = 0;
  zoom = 1;
  #pointers = new Map();
  #dragged = 0;

  constructor(frame, world) {
    Object.assign(this, { frame, world });
    frame.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        this.zoomBy(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.0015)), this.#within(event));
      },
      { passive: false },
    );
    frame.addEventListener("pointerdown", (event) => {
      this.#pointers.set(event.pointerId, this.#within(event));
      this.#dragged = 0;
    });
    frame.addEventListener("pointermove", (event) => this.#drag(event));
    for (const end of ["pointerup", "pointercancel", "pointerleave"])
      frame.addEventListener(end, (event) => this.#pointers.delete(event.pointerId));
  }

  get wasDragged() {
    return this.#dragged > 4;
  }

  zoomBy(factor, [x, y] = [this.frame.clientWidth / 2, this.frame.clientHeight / 2]) {
    const by = Math.min(Math.max(this.zoom * factor, ZOOMS[0]), ZOOMS[1]) / this.zoom;
    this.#set(x - (x - this.x) * by, y - (y - this.y) * by, this.zoom * by);
  }

  panBy(x, y) {
    this.#set(this.x + x, this.y + y, this.zoom);
  }

  // With a `focus`, a graph that would be too small to read is shown around that point instead.
  fit([width, height], focus) {
    const room = [this.frame.clientWidth, this.frame.clientHeight];
    const whole = Math.min((room[0] - MARGIN) / width, (room[1] - MARGIN) / height, 1.1);
    const zoom = Math.max(whole, focus ? LEGIBLE : ZOOMS[0]);
    const [x, y] = [width, height].map((size, axis) => {
      const spare = room[axis] - size * zoom;
      return spare >= 0 || !focus
        ? spare / 2
        : Math.max(Math.min(room[axis] / 2 - focus[axis] * zoom, MARGIN), spare - MARGIN);
    });
    this.#set(x, y, zoom);
  }

  reveal([x, y], [width, height]) {
    const shift = (middle, half, room) =>
      Math.max(MARGIN + half - middle, 0) + Math.min(room - MARGIN - half - middle, 0);
    const { clientWidth, clientHeight } = this.frame;
    this.panBy(
      shift(this.x + x * this.zoom, (width * this.zoom) / 2, clientWidth),
      shift(this.y + y * this.zoom, (height * this.zoom) / 2, clientHeight),
    );
  }

  #drag(event) {
    const [before, now] = [this.#pointers.get(event.pointerId), this.#within(event)];
    if (!before) return;
    this.#pointers.set(event.pointerId, now);
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    const other = [...this.#pointers.values()].find((point) => point !== now);
    this.#dragged += distance(before, now);
    if (other) this.zoomBy(distance(now, other) / (distance(before, other) || 1), other);
    else this.panBy(now[0] - before[0], now[1] - before[1]);
  }

  #within({ clientX, clientY }) {
    const { left, top } = this.frame.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #set(x, y, zoom) {
    Object.assign(this, { x, y, zoom });
    this.world.style.transform = `translate(${x}px, ${y}px) scale(${zoom})`;
  }
}
