/** A click on a thread map chooses that element, as typing its number into the map's field does. */

/** Where the cells are, in the picture's own pixels. `display/pictures/threads.py` writes it. */
interface Grid {
  left: number;
  top: number;
  /** The side of a cell. */
  size: number;
  /** Elements in a row of the buffer. */
  columns: number;
  /** Elements that one cell stands for, in each direction. */
  down: number;
  across: number;
}

export function chooseElementByClick(notebook: HTMLElement): void {
  notebook.addEventListener("click", ({ target, offsetX, offsetY }) => {
    if (!(target instanceof HTMLImageElement && target.dataset.grid)) return;
    const field = target.closest(".clinic-thread-map")?.querySelector<HTMLInputElement>("input[type=number]");
    const grid: Grid = JSON.parse(target.dataset.grid);
    const scale = target.naturalWidth / target.width;
    const column = Math.floor(((offsetX * scale - grid.left) / grid.size) * grid.across);
    const row = Math.floor(((offsetY * scale - grid.top) / grid.size) * grid.down);
    const element = row * grid.columns + column;
    if (!field || row < 0 || column < 0 || column >= grid.columns || element > Number(field.max)) return;
    field.value = String(element);
    field.dispatchEvent(new Event("change", { bubbles: true }));
    field.focus({ preventScroll: true }); // the arrow keys then move on from there
  });
}
