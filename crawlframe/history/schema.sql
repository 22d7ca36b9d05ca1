-- The index of a history. Its format is in user_version. What a run shares with the one before it is stored once.

CREATE TABLE history (spider TEXT NOT NULL);

CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    began REAL NOT NULL,
    ended REAL,
    outcome TEXT NOT NULL DEFAULT 'unfinished',
    exit_status INTEGER,
    problem TEXT,
    is_accepted INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE notes (run INTEGER, name TEXT, value TEXT NOT NULL, PRIMARY KEY (run, name)) WITHOUT ROWID;

-- The WARC files. One that was never closed may end in half a record.
CREATE TABLE files (id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, is_closed INTEGER NOT NULL DEFAULT 0);

-- A response record has the digest of its payload. A revisit record has none, and names the `original` that has it.
CREATE TABLE records (
    id INTEGER PRIMARY KEY,
    file INTEGER NOT NULL,
    start INTEGER NOT NULL,
    length INTEGER NOT NULL,
    digest BLOB,
    original INTEGER
);
CREATE INDEX records_by_digest ON records (digest) WHERE digest IS NOT NULL;

-- A request with its response. `request` and `traits` are JSON.
CREATE TABLE pages (
    id INTEGER PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    url TEXT NOT NULL,
    status INTEGER NOT NULL,
    request TEXT NOT NULL,
    traits TEXT NOT NULL,
    record INTEGER NOT NULL
);
CREATE INDEX pages_by_fingerprint ON pages (fingerprint);
CREATE INDEX pages_by_url ON pages (url);

-- `moment` is in microseconds since the run began.
CREATE TABLE visits (run INTEGER, page INTEGER, moment INTEGER, PRIMARY KEY (run, page, moment)) WITHOUT ROWID;

-- An item as each run from `first` to `last` gave it. `serial` counts the items of the last, for a job to go back to.
CREATE TABLE items (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    collection TEXT NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    step INTEGER NOT NULL,
    url TEXT NOT NULL,
    fields TEXT NOT NULL
);
CREATE UNIQUE INDEX items_by_key ON items (key, collection, last);

-- The items that a run lacks, but cannot call removed. The next run is compared with these too.
CREATE TABLE carried (run INTEGER, item INTEGER, PRIMARY KEY (run, item)) WITHOUT ROWID;

-- A step is a request with its retries and redirects. Its parent is the step that led to it when it was last taken.
CREATE TABLE steps (step INTEGER PRIMARY KEY, parent INTEGER, run INTEGER NOT NULL);
CREATE INDEX steps_by_parent ON steps (parent);
CREATE TABLE failures (run INTEGER, step INTEGER, PRIMARY KEY (run, step)) WITHOUT ROWID;
