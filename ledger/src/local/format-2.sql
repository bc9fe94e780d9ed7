-- Turns format 1 into format 2. A new ledger is made by running both files.

ALTER TABLE runs ADD COLUMN team TEXT;
ALTER TABLE runs ADD COLUMN team_daily INTEGER;
ALTER TABLE runs ADD COLUMN team_monthly INTEGER;
ALTER TABLE runs ADD COLUMN topped_up_turns INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN actor TEXT;
ALTER TABLE runs ADD COLUMN claims TEXT; -- cleared with `live`
ALTER TABLE runs ADD COLUMN active_at INTEGER;
ALTER TABLE runs ADD COLUMN stop TEXT; -- JSON
ALTER TABLE runs ADD COLUMN changed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE scopes ADD COLUMN team TEXT;

-- The first generation of the call log that these tables lack. See call_log.rs.
CREATE TABLE call_log (generation INTEGER NOT NULL) STRICT;
INSERT INTO call_log VALUES (0);

-- The login rules that the policy has now.
CREATE TABLE rules (name TEXT PRIMARY KEY, daily INTEGER, monthly INTEGER) STRICT, WITHOUT ROWID;

-- The rules that have let in each scope's runs. `periods` counts each one's share.
CREATE TABLE scope_rules (scope TEXT NOT NULL, rule TEXT NOT NULL, PRIMARY KEY (scope, rule)) STRICT, WITHOUT ROWID;

CREATE TABLE history (
    day INTEGER NOT NULL,
    team TEXT NOT NULL,
    scope TEXT NOT NULL,
    workflow TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    turns INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    spent INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    PRIMARY KEY (day, team, scope, workflow, provider, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE models (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    model TEXT NOT NULL,
    calls INTEGER NOT NULL,
    estimated_calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    spent INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    PRIMARY KEY (run, model)
) STRICT, WITHOUT ROWID;

-- A row has either a count or a text.
CREATE TABLE details (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL,
    count INTEGER,
    text TEXT,
    PRIMARY KEY (run, name)
) STRICT, WITHOUT ROWID;

-- `names` is a JSON list.
CREATE TABLE tallies (
    day INTEGER NOT NULL,
    topic TEXT NOT NULL,
    names TEXT NOT NULL,
    count INTEGER NOT NULL,
    last INTEGER NOT NULL,
    PRIMARY KEY (day, topic, names)
) STRICT, WITHOUT ROWID;

-- Numbers the changes of runs, so that a reader can ask for the new ones. Every login sets `login`.
CREATE TABLE changes (latest INTEGER NOT NULL) STRICT;
INSERT INTO changes VALUES (0);
CREATE INDEX runs_by_change ON runs (changed) WHERE changed > 0;
CREATE TRIGGER number_change AFTER UPDATE OF login, revoked, topped_up, active_at ON runs BEGIN
    UPDATE changes SET latest = latest + 1;
    UPDATE runs SET changed = (SELECT latest FROM changes) WHERE number = new.number;
END;
