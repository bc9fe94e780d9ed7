-- A dump of a ledger that format version 1 wrote, with a hold left open. It must never change.
PRAGMA application_id = 1416588396;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE journal (entries BLOB NOT NULL) STRICT;
INSERT INTO "journal" VALUES(X'010000000000000062C135010000000000000000000000000000000000000000010000000000000000C2EB0B00000000');
INSERT INTO "journal" VALUES(X'010000000000000062C1350100000000010000000000000000C2EB0B000000000100000000000000801D2C0400000000');
CREATE TABLE periods (
    period INTEGER NOT NULL,
    scope TEXT NOT NULL,
    spent INTEGER NOT NULL DEFAULT 0,
    topped_up INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (period, scope)
) STRICT, WITHOUT ROWID;
INSERT INTO "periods" VALUES(20300100,'*',140000000,0);
INSERT INTO "periods" VALUES(20300100,'id:api',40000000,0);
INSERT INTO "periods" VALUES(20300100,'id:web',100000000,110000000);
INSERT INTO "periods" VALUES(20300130,'*',140000000,0);
INSERT INTO "periods" VALUES(20300130,'id:api',40000000,0);
INSERT INTO "periods" VALUES(20300130,'id:web',100000000,110000000);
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
INSERT INTO "runs" VALUES(1,'fixturerun000001','job','id:web','triage','{"repository":"acme/web","workflow":"triage"}','acme',1896004800000,1906502400000,1,0,0,50,1000000000,2000000000,20000000000,9000000000,90000000000,50000000,1,100000000);
INSERT INTO "runs" VALUES(2,'fixturerun000002',NULL,'id:api','triage','{"repository":"acme/api","workflow":"triage"}',NULL,1896004800000,1896004800000,1,1,1,NULL,1000000000,NULL,NULL,9000000000,90000000000,0,1,40000000);
CREATE TABLE scopes (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    frozen INTEGER NOT NULL DEFAULT 0,
    daily INTEGER,
    monthly INTEGER
) STRICT, WITHOUT ROWID;
INSERT INTO "scopes" VALUES('*','*',0,9000000000,90000000000);
INSERT INTO "scopes" VALUES('id:api','acme/api',1,NULL,NULL);
INSERT INTO "scopes" VALUES('id:web','acme/web',0,2000000000,20000000000);
CREATE TABLE spend (
    month INTEGER NOT NULL,
    scope TEXT NOT NULL,
    workflow TEXT NOT NULL,
    turns INTEGER NOT NULL,
    spent INTEGER NOT NULL,
    PRIMARY KEY (month, scope, workflow)
) STRICT, WITHOUT ROWID;
INSERT INTO "spend" VALUES(20300100,'id:api','triage',1,40000000);
INSERT INTO "spend" VALUES(20300100,'id:web','triage',1,100000000);
CREATE TABLE tokens (
    hash BLOB PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "tokens" VALUES(X'0101010101010101010101010101010101010101010101010101010101010101',1,1906502400000);
CREATE INDEX runs_by_scope ON runs (scope, number);
CREATE INDEX runs_by_expiry ON runs (expires_at);
CREATE INDEX live_runs ON runs (number) WHERE live;
CREATE INDEX live_runs_by_scope ON runs (scope, number) WHERE live;
CREATE INDEX live_runs_by_expiry ON runs (expires_at) WHERE live;
CREATE INDEX tokens_by_run ON tokens (run);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
COMMIT;
