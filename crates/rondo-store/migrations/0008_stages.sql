-- The agents that try one stage of a run side by side. Each has a progress and a checkpoint of its own, and the writes
-- that it has asked for. `why` is set for all of a stage's candidates at once, when one of them is chosen.
CREATE TABLE candidates (
    run_id TEXT NOT NULL REFERENCES runs (id),
    number BIGINT NOT NULL,
    progress TEXT NOT NULL,
    requests TEXT NOT NULL DEFAULT '[]',
    checkpoint TEXT,
    is_finished BIGINT NOT NULL DEFAULT 0,
    is_chosen BIGINT NOT NULL DEFAULT 0,
    why TEXT,
    PRIMARY KEY (run_id, number)
);

-- `extra_slots` counts the slots that a running run's candidates hold beyond its own. `depth` is the number of runs
-- before it in its chain. `agent_shares` is what the run has added to `agent_totals`.
ALTER TABLE runs ADD COLUMN extra_slots BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN depth BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN agent_shares TEXT NOT NULL DEFAULT '[]';

-- `stage` is a position among the run's stages.
ALTER TABLE model_calls ADD COLUMN stage BIGINT NOT NULL DEFAULT 0;
ALTER TABLE model_calls ADD COLUMN candidate BIGINT;
ALTER TABLE model_calls ADD COLUMN is_reviewer BIGINT NOT NULL DEFAULT 0;

-- `stage` is a name.
ALTER TABLE artifacts ADD COLUMN stage TEXT;
ALTER TABLE artifacts ADD COLUMN candidate BIGINT;

-- Running sums for each agent and model of a loop, which outlast its runs. An agent with no model has the empty one.
CREATE TABLE agent_totals (
    loop_id TEXT NOT NULL REFERENCES loops (id),
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    runs BIGINT NOT NULL,
    wins BIGINT NOT NULL,
    merges BIGINT NOT NULL,
    usd BIGINT NOT NULL,
    unpriced_runs BIGINT NOT NULL,
    PRIMARY KEY (loop_id, agent, model)
);
