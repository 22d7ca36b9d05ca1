-- A job's database. A change here, in frontier/codec.py or in a built-in snapshot needs a new FORMAT in store.py.

CREATE TABLE job (
    spider TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'new',  -- or running, stopped, finished
    reason TEXT,                        -- why it stopped
    saved_at REAL NOT NULL              -- Unix time
);

-- A request that is done has no row.
CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    host TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',  -- or delayed, leased, failed
    priority INTEGER,                      -- these three are its rank: the lowest leaves first
    lane INTEGER,
    number INTEGER,                        -- the id, negated in a LIFO queue
    origin INTEGER,                        -- the id of the request that it is a retry or redirect of
    url TEXT,                              -- these two are set once it has failed
    reason TEXT,
    callback TEXT,
    errback TEXT,
    data BLOB,                             -- NULL: it failed, and could not be stored
    due REAL                               -- the Unix time until which it is delayed
);
CREATE INDEX queue ON requests (host, priority, lane, number, state) WHERE state = 'queued';
CREATE INDEX delayed ON requests (due) WHERE state = 'delayed';

CREATE TABLE seen (fingerprint BLOB PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE done (host TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;

-- What a request that may run again has yielded already. Origin 0 is start().
CREATE TABLE outputs (origin INTEGER, key BLOB, occurrence INTEGER, PRIMARY KEY (origin, key, occurrence)) WITHOUT ROWID;

CREATE TABLE snapshots (name TEXT PRIMARY KEY, data BLOB NOT NULL);

-- A job that `Spider.run` or `Spider.stream` has run also has the table `results`: see library/kept.py.

-- The two below are scratch space, emptied by each run.

-- How often an output has come by.
CREATE TABLE met (origin INTEGER, key BLOB, count INTEGER NOT NULL, PRIMARY KEY (origin, key)) WITHOUT ROWID;

-- The rank of the best request of each host that is not in memory.
CREATE TABLE parked (host TEXT PRIMARY KEY, priority INTEGER, lane INTEGER, number INTEGER) WITHOUT ROWID;
CREATE INDEX parked_by_rank ON parked (priority, lane, number);
