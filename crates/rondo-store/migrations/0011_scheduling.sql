-- A worker now claims a run when Temporal gives it one, so `worker` is only set for a run that has been taken up.
UPDATE runs SET worker = NULL WHERE worker IS NOT NULL AND COALESCE(last_worker_epoch, 0) <> epoch;
ALTER TABLE runs DROP COLUMN last_worker_epoch;

-- `hand_over_at` is the time before which Temporal is not told again of a running run that has no worker.
DROP INDEX runs_to_hand_over;
UPDATE runs SET hand_over_at = NULL WHERE hand_over_at IS NOT NULL;

-- Runs are counted apart from what is spent, so that a fire and a model call lock no row in common.
CREATE TABLE run_counts (
    period TEXT PRIMARY KEY,
    runs BIGINT NOT NULL
);
INSERT INTO run_counts SELECT period, runs FROM tallies WHERE runs <> 0 AND period NOT LIKE 'run %';
ALTER TABLE tallies DROP COLUMN runs;

-- The flags and the prices of the first server, as JSON, which the other servers and the workers take over.
ALTER TABLE installation ADD COLUMN settings TEXT;
