-- `continues` is the run whose work this one took up, and `first_run` the one at the start of that line of runs.
-- `overrides` is the `with` of the call that made the first. `conversation` is the key of a sealed blob.
ALTER TABLE runs ADD COLUMN continues TEXT;
ALTER TABLE runs ADD COLUMN first_run TEXT;
ALTER TABLE runs ADD COLUMN overrides TEXT NOT NULL DEFAULT '{}';
ALTER TABLE runs ADD COLUMN conversation TEXT;
CREATE INDEX continuing_runs ON runs (first_run, id) WHERE first_run IS NOT NULL;
CREATE INDEX kept_conversations ON runs (finished_at) WHERE conversation IS NOT NULL;
-- For a run that waits for approval, `ready_at` is the time of its reminder, and after that of its expiry.
CREATE INDEX waiting_runs ON runs (ready_at) WHERE status = 'waiting';

-- `needs_run` is set while a message is to start a further run, should its own end without taking it. `repo` and
-- `number` name the issue or pull request on which it was written.
CREATE TABLE messages (
    id TEXT PRIMARY KEY,
    loop_id TEXT NOT NULL REFERENCES loops (id),
    first_run TEXT NOT NULL,
    run_id TEXT NOT NULL REFERENCES runs (id),
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    refusal TEXT,
    needs_run BIGINT NOT NULL,
    repo TEXT,
    number BIGINT,
    created_at BIGINT NOT NULL,
    taken_at BIGINT
);
CREATE INDEX messages_by_run ON messages (run_id, id);
CREATE INDEX messages_by_first_run ON messages (first_run, id);
CREATE INDEX messages_that_need_a_run ON messages (loop_id) WHERE needs_run = 1;

-- The issues and pull requests whose comments a loop listens to, each with its latest run about them.
CREATE TABLE threads (
    project_id BIGINT NOT NULL,
    repo TEXT NOT NULL,
    number BIGINT NOT NULL,
    loop_id TEXT NOT NULL REFERENCES loops (id),
    run_id TEXT NOT NULL REFERENCES runs (id),
    is_own_pull BIGINT NOT NULL,
    PRIMARY KEY (project_id, repo, number, loop_id)
);
CREATE INDEX threads_by_run ON threads (run_id);
CREATE INDEX threads_by_loop ON threads (loop_id, repo);

-- The reactions and comments that are still to be sent to a forge.
CREATE TABLE replies (
    id TEXT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    loop_id TEXT NOT NULL REFERENCES loops (id),
    run_id TEXT NOT NULL,
    reply TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    next_at BIGINT NOT NULL
);
