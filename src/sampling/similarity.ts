// Compares every pair in a block of units, and orders the block so that like requests are neighbours.

/** For each term, the units that have it. */
export function listPostings(unitTerms: Int32Array[]): number[][] {
  const postings = new Map<number, number[]>();
  unitTerms.forEach((terms, unit) => {
    for (const term of terms) (postings.get(term) ?? postings.set(term, []).get(term)!).push(unit);
  });
  return [...postings.values()];
}

/** The cosines of the units' TF-IDF vectors, as a square matrix in rows. */
export function measureSimilarities(postings: number[][], size: number): Float32Array {
  const squares = new Float64Array(size);
  const matrix = new Float32Array(size * size);
  for (const units of postings) {
    if (units.length === size) continue;
    const square = Math.log(size / units.length) ** 2;
    for (let a = 0; a < units.length; a++) {
      squares[units[a]!]! += square;
      for (let b = 0, row = units[a]! * size; b < a; b++) matrix[row + units[b]!]! += square;
    }
  }
  const norms = squares.map(Math.sqrt);
  for (let a = 0; a < size; a++) {
    matrix[a * size + a] = 1;
    for (let b = 0; b < a; b++) {
      // Requests with no word of their own, such as a bare template, are all alike.
      const cosine =
        norms[a]! && norms[b]! ? matrix[a * size + b]! / (norms[a]! * norms[b]!) : +(norms[a] === norms[b]);
      matrix[a * size + b] = matrix[b * size + a] = cosine;
    }
  }
  return matrix;
}

/**
 * Clusters the units by Ward's method, with the nearest-neighbour chain, and returns the leaves of the tree in order.
 * Each unit has a mass, and a position on an `axis` that counts beside its words. It overwrites `matrix`.
 */
export function orderBySimilarity(matrix: Float32Array, unitMasses: number[], axis: number[]): number[] {
  const size = unitMasses.length;
  const masses = Float64Array.from(unitMasses);
  for (let a = 0; a < size; a++) {
    for (let b = 0; b < size; b++) {
      const squaredDistance = 2 - 2 * matrix[a * size + b]! + (axis[a]! - axis[b]!) ** 2;
      matrix[a * size + b] = (squaredDistance * masses[a]! * masses[b]!) / (masses[a]! + masses[b]!);
    }
  }
  const open = [...masses.keys()];
  const leaves = open.map((unit) => [unit]);

  /** A tie goes to `previous`, or the chain could run in a circle. */
  function findNearest(from: number, previous: number | undefined): number {
    let nearest = previous ?? open[Number(open[0] === from)]!;
    let least = matrix[from * size + nearest]!;
    for (let i = 0, row = from * size; i < open.length; i++) {
      const other = open[i]!;
      if (matrix[row + other]! >= least || other === from) continue;
      least = matrix[row + other]!;
      nearest = other;
    }
    return nearest;
  }

  /** Updates the costs of merging by the formula of Lance and Williams. */
  function merge(a: number, b: number): void {
    open.splice(open.indexOf(b), 1);
    const [massA, massB, cost] = [masses[a]!, masses[b]!, matrix[a * size + b]!];
    for (let i = 0; i < open.length; i++) {
      const other = open[i]!;
      const mass = masses[other]!;
      const sum = (massA + mass) * matrix[a * size + other]! + (massB + mass) * matrix[b * size + other]! - mass * cost;
      matrix[a * size + other] = matrix[other * size + a] = sum / (massA + massB + mass);
    }
    masses[a] = massA + massB;
    leaves[a]!.push(...leaves[b]!);
  }

  for (const chain: number[] = []; open.length > 1;) {
    if (chain.length === 0) chain.push(open[0]!);
    const nearest = findNearest(chain.at(-1)!, chain.at(-2));
    if (nearest === chain.at(-2)) merge(chain.pop()!, chain.pop()!);
    else chain.push(nearest);
  }
  return leaves[open[0]!]!;
}
