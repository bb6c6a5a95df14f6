-- Columns get the names that the code uses, and facts that were searched for inside JSON get columns of their own.
DROP VIEW busy_keys;
DROP VIEW offers;
DROP INDEX parked_runs;
DROP INDEX echoes_by_age;

ALTER TABLE runs RENAME COLUMN thread TO pr_group;
ALTER TABLE runs RENAME COLUMN chain TO origin_issue;
ALTER TABLE runs RENAME COLUMN most_open TO max_open;
ALTER TABLE runs RENAME COLUMN lane TO concurrency_keys;
ALTER TABLE runs RENAME COLUMN awaits TO backoff;
ALTER TABLE runs RENAME COLUMN kit TO resources;
ALTER TABLE runs RENAME COLUMN stint TO epoch;
ALTER TABLE runs RENAME COLUMN hand_at TO hand_over_at;
ALTER TABLE runs RENAME COLUMN held_by TO last_worker;
ALTER TABLE runs RENAME COLUMN held_in TO last_worker_epoch;
ALTER TABLE runs RENAME COLUMN built_in TO workspace_epoch;
ALTER TABLE run_keys RENAME COLUMN most TO max_holders;
ALTER TABLE pulls RENAME COLUMN thread TO pr_group;
ALTER TABLE workers RENAME COLUMN life TO lease_token;
ALTER TABLE parks RENAME TO backoffs;
ALTER TABLE backoffs RENAME COLUMN park TO record;
ALTER TABLE echoes RENAME TO own_writes;
UPDATE model_calls SET state = 'estimated' WHERE state = 'kept';

CREATE INDEX runs_backing_off ON runs (loop_id) WHERE backoff IS NOT NULL;
CREATE INDEX own_writes_by_age ON own_writes (created_at);

-- A run that is backing off is half done, so it keeps its keys.
CREATE VIEW key_holders AS
    SELECT name, COUNT(*) AS holders FROM run_keys WHERE run_id IN (
        SELECT id FROM runs WHERE status = 'running' UNION SELECT id FROM runs WHERE backoff IS NOT NULL)
    GROUP BY name;

-- These count against deliver.max_open: each group that has a pull request, or a run that may open one.
CREATE VIEW open_pr_groups AS
    SELECT loop_id, pr_group FROM pulls WHERE state IN ('opening', 'open')
    UNION ALL SELECT loop_id, pr_group FROM runs WHERE status = 'running' AND max_open IS NOT NULL
    UNION ALL SELECT loop_id, pr_group FROM runs WHERE backoff IS NOT NULL AND max_open IS NOT NULL;

-- A quotation mark inside a JSON string is escaped, so no text of a provider's can match these patterns.
ALTER TABLE runs ADD COLUMN backoff_reason TEXT;
UPDATE runs SET backoff_reason = CASE
    WHEN backoff LIKE '%"reason":"key_rejected"%' THEN 'key_rejected'
    WHEN backoff LIKE '%"reason":"forge_unavailable"%' THEN 'forge_unavailable'
    ELSE 'rate_limited' END
WHERE backoff IS NOT NULL;
ALTER TABLE backoffs ADD COLUMN reason TEXT NOT NULL DEFAULT 'rate_limited';
UPDATE backoffs SET reason = 'key_rejected' WHERE record LIKE '%"reason":"key_rejected"%';

ALTER TABLE api_keys ADD COLUMN has_admin_scope BIGINT NOT NULL DEFAULT 0;
UPDATE api_keys SET has_admin_scope = 1 WHERE scopes LIKE '%"admin"%';

-- A user's own keys and text can match the next patterns, so they may set a flag that should be clear. That is harmless:
-- whoever finds a row by one of these flags then reads it, and the next save of the row corrects the flag.
ALTER TABLE loops ADD COLUMN is_moving BIGINT NOT NULL DEFAULT 0;
UPDATE loops SET is_moving = 1 WHERE state LIKE '%"pending_move":{%';
ALTER TABLE loops ADD COLUMN has_kept_work BIGINT NOT NULL DEFAULT 0;
UPDATE loops SET has_kept_work = 1 WHERE state LIKE '%"kept":{%';
ALTER TABLE loops ADD COLUMN pauses_without_connection BIGINT NOT NULL DEFAULT 0;
UPDATE loops SET pauses_without_connection = 1 WHERE definition LIKE '%"strict":%';
ALTER TABLE loops ADD COLUMN has_bundles BIGINT NOT NULL DEFAULT 0;
UPDATE loops SET has_bundles = 1 WHERE definition LIKE '%@bundle:%';
ALTER TABLE runs ADD COLUMN has_bundles BIGINT NOT NULL DEFAULT 0;
UPDATE runs SET has_bundles = 1 WHERE status IN ('queued', 'running') AND definition LIKE '%@bundle:%';
