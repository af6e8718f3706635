/** Follows the lines of a text through an edit. */

/** Where a line is now. One that was edited or deleted is not the `same`, and has the line that took its place. */
interface Place {
  line: number;
  same: boolean;
}

/**
 * The place in `now` of each line of `then`, by their longest common subsequence. Programs repeat lines such as
 * `__syncthreads();`, so a line's text alone does not find it. Indentation does not count.
 */
export function followLines(then: string, now: string): Place[] {
  const linesOf = (text: string) => text.split("\n").map((line) => line.trim());
  const [before, after] = [linesOf(then), linesOf(now)];
  const width = after.length + 1;
  const table = new Uint16Array((before.length + 1) * width);
  const common = (i: number, j: number) => table[i * width + j] ?? 0; // of before[i:] and after[j:]
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      const longest = before[i] === after[j] ? common(i + 1, j + 1) + 1 : Math.max(common(i + 1, j), common(i, j + 1));
      table[i * width + j] = longest;
    }
  }
  let j = 0;
  return before.map((text, i) => {
    while (j < after.length && text !== after[j] && common(i, j + 1) > common(i + 1, j)) j++;
    const place = { line: j + 1, same: text === after[j] };
    const wasReplaced = j < after.length && common(i + 1, j + 1) === common(i, j);
    if (place.same || wasReplaced) j++;
    return place;
  });
}
