-- The part of a call's dollars that no provider reported. A call in the state 'kept' is one with an estimate.
ALTER TABLE model_calls ADD COLUMN estimated_usd BIGINT NOT NULL DEFAULT 0;
UPDATE model_calls SET estimated_usd = COALESCE(usd, 0) WHERE state = 'kept';

-- What an open call is booked as if its process dies. Where they are null, its whole reservation is.
ALTER TABLE model_calls ADD COLUMN tokens_if_lost BIGINT;
ALTER TABLE model_calls ADD COLUMN usd_if_lost BIGINT;

-- Open reservations are held apart, so that `tokens` and `usd` are only what ended calls were booked as.
ALTER TABLE tallies ADD COLUMN reserved_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tallies ADD COLUMN reserved_usd BIGINT NOT NULL DEFAULT 0;
-- A call's `periods` has one name on each line.
UPDATE tallies SET (reserved_tokens, reserved_usd) = (
    SELECT COALESCE(SUM(model_calls.tokens), 0), COALESCE(SUM(model_calls.usd), 0) FROM model_calls
    WHERE state = 'open' AND periods || '
' LIKE '%' || tallies.period || '
%'
) WHERE open_calls > 0;
UPDATE tallies SET tokens = tokens - reserved_tokens, usd = usd - reserved_usd WHERE open_calls > 0;
