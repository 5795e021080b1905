// Ordinary work, with every kind of outside input. The Rust and Python plugins beside this one do the same.

import { Need, fs, kv } from "toolcell";

export const needs = [
  Need.http("http://127.0.0.1:*", "Fetches pages"),
  Need.writeDir("/data", "Reads notes"),
  Need.keyValue("Counts reports"),
];

/**
 * Reports the time, a random number, two pages, a folder, a file and a count.
 *
 * @param url The page to fetch.
 */
export async function report(url: string): Promise<string> {
  const began = performance.now();
  const pages = await Promise.all([url, `${url}?again`].map(async (page) => (await fetch(page)).text()));
  const [names, note] = [fs.list("/data"), fs.readText("/data/note.txt")];
  fs.write("/data/note.txt", `${note}!`);
  const chance = [Date.now(), performance.now() - began, Math.random(), crypto.randomUUID()];
  return `${chance.join(" ")} ${names.join()} ${note} count=${kv.increment("reports")} ${pages.join("")}`;
}

/** Adds up the third column of `/data/rows.csv`. @readOnly */
export function total(): number {
  const [head = [], ...rows] = fs
    .readText("/data/rows.csv")
    .trim()
    .split("\n")
    .map((row) => row.split(","));
  const records = rows.map((row) => Object.fromEntries(head.map((name, at) => [name, row[at]])));
  return records.reduce((sum, record) => sum + Number(record.amount), 0);
}
