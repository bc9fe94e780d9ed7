-- Fills a new ledger, from the table `size`. Every repository spends in two workflows on every day.

CREATE TEMP TABLE numbers AS
WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up, size WHERE n + 1 < max(runs, repositories, days)) SELECT n FROM up;
CREATE TEMP TABLE days AS
SELECT n AS ago, CAST(strftime('%Y%m%d', 'now', -n || ' days') AS INTEGER) AS day FROM numbers, size WHERE n < days;
CREATE TEMP TABLE repositories AS
SELECT n, 'repository:' || n AS scope, 'acme/service-' || n AS name, 'team-' || (n % 20) AS team FROM numbers, size WHERE n < repositories;
CREATE UNIQUE INDEX temp.repositories_by_number ON repositories (n);
CREATE TEMP TABLE workflows AS
SELECT 'triage.lock.yml' AS workflow, 'claude-haiku-4-5' AS model, 1 AS weight UNION SELECT 'review.lock.yml', 'claude-sonnet-4-6', 4;

INSERT INTO scopes (id, name, daily, monthly, team) SELECT scope, name, 5000000000, 20000000000, team FROM repositories;
INSERT INTO history
SELECT day, team, scope, workflow, 'anthropic', model, 20, 90000, 700000, 50000, 9000, weight * (1 + (n * 7919 + ago * 104729) % 997) * 300000, 0
FROM days, repositories, workflows ORDER BY 1, 2, 3, 4;
INSERT INTO periods (period, scope, spent) SELECT day, scope, sum(spent) FROM history GROUP BY 1, 2;
INSERT INTO periods (period, scope, spent) SELECT day, 'team:' || team, sum(spent) FROM history GROUP BY 1, 2;
INSERT INTO periods (period, scope, spent) SELECT day, '*', sum(spent) FROM history GROUP BY 1;
INSERT INTO periods (period, scope, spent) SELECT period / 100 * 100, scope, sum(spent) FROM periods GROUP BY 1, 2;
INSERT INTO spend SELECT day / 100 * 100, scope, workflow, sum(turns), sum(spent) FROM history GROUP BY 1, 2, 3;

INSERT INTO tallies
SELECT day, 'hours', json_array(team, scope, workflow, model, CAST(spent / 300000 % 24 AS TEXT)), spent, unixepoch() * 1000
FROM history JOIN days USING (day) WHERE ago < 2;
INSERT INTO tallies
SELECT day, 'refusals', json_array(team, scope, 'triage.lock.yml', 'host-' || (ago % 5) || '.example.com', 'host_not_allowed', ''),
    1 + n % 50, (unixepoch() - ago * 86400) * 1000
FROM days, repositories WHERE ago < 35 AND n % 4 = 0;

-- The runs started over the last 34 days, so none is pruned, and a token lasts a day.
INSERT INTO runs (id, scope, team, workflow, labels, actor, started_at, active_at, expires_at, max_turns, max_credits, turns, spent)
SELECT printf('%016x', run * 2654435761), scope, team, 'triage.lock.yml',
    json_object('repository', name, 'workflow', 'triage.lock.yml', 'run_id', CAST(9000000000 + run AS TEXT), 'purpose', 'agent'),
    'user-' || (run % 500), start, start + 1000, start + 86400000, 500, 10000000000, run % 90, run * 7919 % 997 * 1000000
FROM (SELECT n AS run, n % repositories AS repository, unixepoch() * 1000 - (runs - n) * (34 * 86400000 / runs) AS start FROM numbers, size WHERE n < runs)
JOIN repositories ON n = repository ORDER BY run;
