-- Runs on SQLite and on PostgreSQL. Times are milliseconds since 1970 and money is millionths of a dollar.

CREATE TABLE loops (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    definition TEXT NOT NULL,
    revision BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    loop_id TEXT NOT NULL REFERENCES loops (id),
    definition TEXT NOT NULL,
    base TEXT,
    status TEXT NOT NULL,
    outcome TEXT,
    progress TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    finished_at BIGINT
);
CREATE INDEX runs_by_loop ON runs (loop_id, id);
CREATE INDEX unfinished_runs ON runs (id) WHERE status <> 'finished';

CREATE TABLE fires (
    id TEXT PRIMARY KEY,
    loop_id TEXT NOT NULL REFERENCES loops (id),
    verdict TEXT NOT NULL,
    reason TEXT NOT NULL,
    detail TEXT,
    run_id TEXT REFERENCES runs (id),
    created_at BIGINT NOT NULL
);
CREATE INDEX fires_by_loop ON fires (loop_id, id);

CREATE TABLE artifacts (
    run_id TEXT NOT NULL REFERENCES runs (id),
    position BIGINT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    made_by TEXT NOT NULL,
    PRIMARY KEY (run_id, position)
);

-- `tokens` and `usd` hold the reservation until the call is settled, and for good if it never is.
CREATE TABLE model_calls (
    id TEXT PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (id),
    loop_id TEXT NOT NULL,
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    state TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    usd BIGINT,
    input_tokens BIGINT NOT NULL DEFAULT 0,
    cache_read_tokens BIGINT NOT NULL DEFAULT 0,
    cache_write_tokens BIGINT NOT NULL DEFAULT 0,
    output_tokens BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);
CREATE INDEX model_calls_by_run ON model_calls (run_id, state);
CREATE INDEX open_model_calls ON model_calls (loop_id) WHERE state = 'open';

-- Running sums, so that no limit is checked by a scan. `period` is a run's id, a date, or 'total'.
CREATE TABLE tallies (
    loop_id TEXT NOT NULL REFERENCES loops (id),
    period TEXT NOT NULL,
    runs BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    usd BIGINT NOT NULL,
    open_calls BIGINT NOT NULL,
    PRIMARY KEY (loop_id, period)
);
