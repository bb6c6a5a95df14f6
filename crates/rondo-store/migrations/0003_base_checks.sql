-- How a loop's checks did on a commit, kept for a day. `exit_codes` is a JSON list, in the order of the checks.
CREATE TABLE base_checks (
    cache_key TEXT PRIMARY KEY,
    exit_codes TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX base_checks_by_age ON base_checks (created_at);
