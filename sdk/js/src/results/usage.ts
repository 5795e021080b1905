export interface Counter {
  name: string;
  amount: number;
}

const MAX_AMOUNT = 0xffff_ffff;

/** Adds to a counter. The amount is checked here, since the bindings would wrap a negative one round to a huge one. */
export function addUsage(usage: Counter[], name: string, amount: number): void {
  if (!Number.isInteger(amount) || amount < 0) {
    throw new RangeError(`The counter \`${name}\` takes a whole amount of 0 or more, not ${amount}.`);
  }
  let counter = usage.find((counter) => counter.name === name);
  if (!counter) usage.push((counter = { name, amount: 0 }));
  counter.amount = Math.min(counter.amount + amount, MAX_AMOUNT);
}
