// From keys to digits, shades and widths, as numbers.py does for slides.

const SHADES = 16;
const [THINNEST, THICKEST, DECADES] = [1, 5, 3];

/** The numbers under one window, for one loss or for all. */
class Numbers {
  /**
   * @param {Example} example
   * @param {View} view
   * @param {string} loss  "" for all of them
   */
  constructor(example, view, loss) {
    this.values = example.tables[example.values];
    this.grads = example.tables[loss ? view.byLoss[loss] : view.whole];
    this.summands = !loss && view.addsUp ? Object.values(view.byLoss).map((term) => example.tables[term]) : [];
  }

  /**
   * @param {number[]} keys
   * @param {Table} table
   */
  total(keys, table) {
    const total = new Float64Array(table.shape[0] * table.shape[1]);
    for (const key of keys) {
      const own = table.is_gradient ? this.grads : this.values;
      for (const tables of own.has(key) || !table.is_gradient ? [own] : this.summands) {
        tables.get(key)?.forEach((x, i) => (total[i] += x));
      }
    }
    return total;
  }

  /**
   * @param {Table} table
   * @param {number[][]} peers
   */
  largest(table, peers = []) {
    return largestFinite([table.keys, ...peers].map((keys) => largestFinite(this.total(keys, table))));
  }

  /** @param {number[]} keys */
  norm(keys) {
    return Math.hypot(...keys.flatMap((key) => [...(this.grads.get(key) ?? [])]));
  }
}

/** @param {Iterable<number>} numbers */
function largestFinite(numbers) {
  let largest = 0;
  for (const x of numbers) if (Number.isFinite(x)) largest = Math.max(largest, Math.abs(x));
  return largest;
}

/**
 * A table's power of ten, and how many decimals then fit.
 * @param {number} largest
 * @returns {[number, number]}
 */
function powerAndDecimals(largest) {
  if (largest === 0 || (largest >= 0.1 && largest < 9.995)) return [0, 2];
  if (largest >= 0.01 && largest < 0.1) return [0, 3];
  if (largest >= 9.995 && largest < 999.5) return [0, largest < 99.95 ? 1 : 0];
  return [Number(largest.toExponential(2).split("e")[1]), 2];
}

/**
 * Only 0 is written as 0.
 * @param {number} x
 * @param {(x: number) => string} write
 */
function written(x, write) {
  if (Number.isNaN(x)) return "NaN";
  const size = x === 0 ? "0" : Number.isFinite(x) ? write(Math.abs(x)) : "∞";
  return x < 0 ? `−${size}` : size;
}

/**
 * @param {number} x
 * @param {[number, number]} format  a power of ten, and decimals
 */
function digits(x, [power, decimals]) {
  const text = written(x, (size) => (size / 10 ** power).toFixed(decimals));
  return decimals === 3 ? text.replace("0.", ".") : text;
}

/**
 * Two or three digits.
 * @param {number} x
 */
function brief(x) {
  return written(x, (size) => {
    if (size >= 1e4 || size < 0.01) return size.toExponential(1).replace("+", "");
    return size.toFixed(size >= 100 ? 0 : size >= 10 ? 1 : size >= 0.1 ? 2 : 3);
  });
}

/** @param {number} x */
function fourDigits(x) {
  return written(x, (size) => size.toPrecision(4));
}

/** @param {number} power */
function timesTenTo(power) {
  const raised = [...String(power)].map((sign) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[Number(sign)] ?? "⁻");
  return power ? `×10${raised.join("")}` : "";
}

/**
 * From 0 to 1, in steps. What is not finite is as dark as can be.
 * @param {number} x
 * @param {number} largest
 */
function shade(x, largest) {
  if (!Number.isFinite(x)) return 1;
  return largest ? Math.round((SHADES * Math.abs(x)) / largest) / SHADES : 0;
}

/**
 * @param {number} norm
 * @param {number} largest
 */
function arrowWidth(norm, largest) {
  if (norm === 0 || !Number.isFinite(norm)) return norm === 0 ? THINNEST : THICKEST;
  return THINNEST + (THICKEST - THINNEST) * Math.max(0, 1 + Math.log10(norm / largest) / DECADES);
}
