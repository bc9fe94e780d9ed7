-- Format version 1. Money is in nano-dollars and times are in milliseconds. A period is YYYYMMDD, or YYYYMM00.

CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    key TEXT UNIQUE,
    scope TEXT,
    workflow TEXT NOT NULL,
    labels TEXT NOT NULL,
    login TEXT,
    started_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    live INTEGER NOT NULL DEFAULT 1, -- cleared soon after expires_at, for the indexes below
    revoked INTEGER NOT NULL DEFAULT 0,
    generation INTEGER NOT NULL DEFAULT 0,
    max_turns INTEGER,
    max_credits INTEGER,
    scope_daily INTEGER,
    scope_monthly INTEGER,
    overall_daily INTEGER,
    overall_monthly INTEGER,
    topped_up INTEGER NOT NULL DEFAULT 0,
    turns INTEGER NOT NULL DEFAULT 0,
    spent INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX runs_by_scope ON runs (scope, number);
CREATE INDEX runs_by_expiry ON runs (expires_at);
CREATE INDEX live_runs ON runs (number) WHERE live;
CREATE INDEX live_runs_by_scope ON runs (scope, number) WHERE live;
CREATE INDEX live_runs_by_expiry ON runs (expires_at) WHERE live;

CREATE TABLE tokens (
    hash BLOB PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX tokens_by_run ON tokens (run, expires_at);

CREATE TABLE scopes (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    frozen INTEGER NOT NULL DEFAULT 0,
    daily INTEGER,
    monthly INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE periods (
    period INTEGER NOT NULL,
    scope TEXT NOT NULL,
    spent INTEGER NOT NULL DEFAULT 0,
    topped_up INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (period, scope)
) STRICT, WITHOUT ROWID;

CREATE TABLE spend (
    month INTEGER NOT NULL,
    scope TEXT NOT NULL,
    workflow TEXT NOT NULL,
    turns INTEGER NOT NULL,
    spent INTEGER NOT NULL,
    PRIMARY KEY (month, scope, workflow)
) STRICT, WITHOUT ROWID;

-- What is held, and so not yet in the tables above. See journal.rs.
CREATE TABLE journal (entries BLOB NOT NULL) STRICT;
