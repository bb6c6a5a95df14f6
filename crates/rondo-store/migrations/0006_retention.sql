-- An old `carried.patch` is stored as its differences from that of the run `based_on`.
ALTER TABLE artifacts ADD COLUMN based_on TEXT;
CREATE INDEX artifacts_by_base ON artifacts (based_on) WHERE based_on IS NOT NULL;

-- A run's old model calls are folded into a row that holds their sums, and `calls` says how many those were.
ALTER TABLE model_calls ADD COLUMN calls BIGINT NOT NULL DEFAULT 1;
ALTER TABLE model_calls ADD COLUMN is_folded BIGINT NOT NULL DEFAULT 0;
CREATE INDEX unfolded_model_calls ON model_calls (created_at) WHERE is_folded = 0;

CREATE INDEX audit_by_age ON audit (created_at);
CREATE INDEX runs_by_age ON runs (finished_at) WHERE finished_at IS NOT NULL;
