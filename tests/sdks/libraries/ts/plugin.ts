/** Uses each library that docs/writing-plugins.md lists as tested. */

import axios from "axios";
import { load } from "cheerio";
import { addDays, format } from "date-fns";
import ky from "ky";
import { groupBy, mapValues, sumBy } from "lodash-es";
import { marked } from "marked";
import Papa from "papaparse";
import { Need } from "toolcell";
import { v4, validate } from "uuid";
import { parse } from "yaml";
import { z } from "zod";

export const needs = [Need.http("https://api.example.com", "The cases mock it")];

export const Invite = z.object({
  email: z.email().describe("Whom to invite"),
  days: z.int().min(1).max(30).default(7).describe("How long the invitation lasts"),
  from: z.coerce.date().refine((date) => date.getDay() !== 0, "Choose a day other than Sunday"),
  link: z.url().optional(),
});

/** Says until when an invitation lasts. */
export function invite({ email, days, from }: z.infer<typeof Invite>): string {
  return `${email} until ${format(addDays(from, days), "d MMMM yyyy")}`;
}

/** Posts JSON, and catches nothing. */
export async function post(library: "axios" | "ky", url: string): Promise<number> {
  const json = { text: "é" };
  type Saved = { id: number };
  const saved =
    library === "ky" ? await ky.post(url, { json }).json<Saved>() : (await axios.post<Saved>(url, json)).data;
  return saved.id;
}

/** Goes from YAML through Markdown and HTML to text. */
export async function render(settings: string): Promise<string> {
  const page = load(await marked(`# ${parse(settings).title}\n\nBy *me*`));
  return `${page("h1").text()} | ${page("p > em").text()}`;
}

/** Sums a table's counts by item. */
export function total(csv: string): Record<string, number> {
  const { data } = Papa.parse<{ item: string; count: number }>(csv, { header: true, dynamicTyping: true });
  return mapValues(groupBy(data, "item"), (rows) => sumBy(rows, "count"));
}

/** Tells whether two new ids are valid and differ. */
export function ids(): boolean {
  const [first, second] = [v4(), v4()];
  return validate(first) && first !== second;
}
