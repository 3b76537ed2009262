// What the page's modules pass to each other.

type Child = Node | string | false | null | undefined;
type Query = Record<string, string>;
type View = typeof import("./view.js").DEFAULTS;
/** In milliseconds since the epoch. */
type Span = { from: number; to: number };

/** What says whether all is well. */
interface Health {
  status: Status;
  /** By the proxy's clock, in milliseconds since the epoch. */
  now: number;
  /** Those of the last minutes, whatever the period. */
  incidents: Incident[];
  findings: Finding[];
}

/** What every part of the page may know, for reading and for drawing. */
interface Scene extends Health {
  view: View;
  /** How many rows the reader has asked for. */
  limit: number;
  answers: import("./api.js").Answers;
  /** What was shown when the page was paused. */
  paused: Reading | null;
}

/** One of the tables, with its rows `T`. */
interface Tab<T> {
  name: string;
  /** What its search finds. */
  hint: string;
  read(scene: Scene): Promise<T>;
  draw(rows: T, scene: Scene): Child[];
}

interface Column<Row> {
  field: string;
  name: string;
  title?: string;
  /** A class for its heading and its cells; "number" unless given. */
  kind?: string;
  /** What it sorts by. Without it, the row's `field`. */
  value?(row: Row): number | string | null;
  format?(value: number): string;
  /** For more than the formatted value. */
  cell?(row: Row): Child[];
}

interface Reading extends Scene {
  /** The browser's time when it was read. */
  time: number;
  /** By tab. Those of earlier readings stay, for when the proxy does not answer. */
  tables: Record<string, { question: string; rows: any; time: number } | undefined>;
  panel: Opened;
}

/** What has been read for the panel. */
interface Opened {
  /** `panelKey` of the view that it was read for. */
  key: string;
  detail?: Detail | null;
  /** The text of a statement that has no figures. */
  query?: string;
  connection?: Connection;
  isClosed?: boolean;
  incident?: Incident;
  transaction?: Transaction;
}

interface Detail {
  statement: Statement;
  /** Under a period: the statement since the start or the last reset. */
  lifetime?: Statement;
  /** It did not finish in the period, so `statement` is `lifetime`. */
  isOutside?: boolean;
  /** The entries of other logins, if the address names none. */
  others?: Statement[];
  buckets?: Bucket[];
  points?: Point[];
}
