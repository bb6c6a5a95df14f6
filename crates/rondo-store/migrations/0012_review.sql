-- A finished run of a server, as lists and searches need it. `private_to` is empty unless its loop is personal. `todo`
-- is what the run leaves for a person, until that is dealt with. Runs with the same `task` were given the same work.
CREATE TABLE run_listings (
    run_id TEXT PRIMARY KEY REFERENCES runs (id),
    project_id BIGINT NOT NULL,
    loop_id TEXT NOT NULL,
    private_to TEXT NOT NULL,
    outcome TEXT NOT NULL,
    finished_at BIGINT NOT NULL,
    todo TEXT,
    task TEXT NOT NULL,
    usd BIGINT NOT NULL,
    estimated_usd BIGINT NOT NULL,
    unpriced_tokens BIGINT NOT NULL,
    search_text TEXT NOT NULL
);
CREATE INDEX listings_by_project ON run_listings (project_id, finished_at, run_id);
CREATE INDEX listings_by_outcome ON run_listings (project_id, outcome, finished_at, run_id);
CREATE INDEX listings_by_loop ON run_listings (loop_id, finished_at, run_id);
CREATE INDEX listings_by_todo ON run_listings (project_id, todo, finished_at, run_id) WHERE todo IS NOT NULL;
CREATE INDEX listings_by_task ON run_listings (loop_id, task) WHERE todo IN ('question', 'failure');

-- The sums of those listings for each quarter of an hour, since every time zone's days begin at one.
CREATE TABLE run_totals (
    project_id BIGINT NOT NULL,
    starts_at BIGINT NOT NULL,
    private_to TEXT NOT NULL,
    outcome TEXT NOT NULL,
    runs BIGINT NOT NULL,
    usd BIGINT NOT NULL,
    estimated_usd BIGINT NOT NULL,
    unpriced_tokens BIGINT NOT NULL,
    PRIMARY KEY (project_id, starts_at, private_to, outcome)
);

-- What each loop names, such as an environment, a secret or a repository.
CREATE TABLE loop_uses (
    project_id BIGINT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    loop_id TEXT NOT NULL REFERENCES loops (id),
    PRIMARY KEY (project_id, kind, name, loop_id)
);
CREATE INDEX uses_by_loop ON loop_uses (loop_id);

-- The name and the label in lower case. They are in the index, so that a search reads no row that does not match.
ALTER TABLE loops ADD COLUMN search_text TEXT NOT NULL DEFAULT '';
UPDATE loops SET search_text = LOWER(COALESCE(name, ''));
DROP INDEX loops_by_project;
CREATE INDEX loops_by_project ON loops (project_id, id, name, search_text);

-- The runs and loops from before this migration. Listing them takes reading their JSON, which a server does in the
-- background.
CREATE TABLE unlisted_runs (id TEXT PRIMARY KEY);
INSERT INTO unlisted_runs SELECT id FROM runs WHERE status = 'finished' AND project_id <> 0;
CREATE TABLE unlisted_loops (id TEXT PRIMARY KEY);
INSERT INTO unlisted_loops SELECT id FROM loops WHERE project_id <> 0;

-- The loop file as it was written.
ALTER TABLE revisions ADD COLUMN text TEXT;

-- The part of `usd` that no provider reported. Only a loop's tallies are read for it, so only they are filled in.
ALTER TABLE tallies ADD COLUMN estimated_usd BIGINT NOT NULL DEFAULT 0;
CREATE INDEX estimated_calls ON model_calls (loop_id) WHERE estimated_usd > 0;
UPDATE tallies SET estimated_usd = (
    SELECT COALESCE(SUM(model_calls.estimated_usd), 0) FROM model_calls
    WHERE loop_id = SUBSTR(period, 6, 36) AND model_calls.estimated_usd > 0 AND periods LIKE '%' || period || '%'
) WHERE period LIKE 'loop %';
DROP INDEX estimated_calls;

-- The loop of the run that an entry is about.
ALTER TABLE audit ADD COLUMN loop_id TEXT;
UPDATE audit SET loop_id = (SELECT loop_id FROM runs WHERE runs.id = subject) WHERE action LIKE 'run.%';
CREATE INDEX audit_by_loop ON audit (loop_id, id) WHERE loop_id IS NOT NULL;

ALTER TABLE api_keys ADD COLUMN prefix TEXT;
ALTER TABLE api_keys ADD COLUMN created_at BIGINT;
ALTER TABLE api_keys ADD COLUMN last_used_at BIGINT;
UPDATE api_keys SET created_at = (SELECT MIN(created_at) FROM audit WHERE subject = api_keys.id AND action = 'key.create');

CREATE INDEX open_pulls ON pulls (project_id, id) WHERE state = 'open';
CREATE INDEX fires_by_event ON fires (event_id) WHERE event_id IS NOT NULL;
