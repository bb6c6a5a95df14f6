-- `allowance` is what an org may spend in a day of the operator's model keys.
CREATE TABLE orgs (
    name TEXT PRIMARY KEY,
    allowance TEXT NOT NULL DEFAULT '{}',
    is_suspended BIGINT NOT NULL DEFAULT 0
);
INSERT INTO orgs (name) SELECT DISTINCT org FROM projects;

-- This view finds who made each existing secret, agent and object. The audit log names a user or a service's key.
CREATE VIEW makers AS
    SELECT audit.id, audit.org, action, subject, COALESCE(
        (SELECT id FROM users WHERE users.org = audit.org AND users.name = actor),
        (SELECT MIN(api_keys.id) FROM api_keys JOIN projects ON projects.id = project_id
         WHERE projects.org = audit.org AND user_id IS NULL AND 'key:' || api_keys.name = actor)) AS actor_id
    FROM audit WHERE action IN ('secret.create', 'agent.create', 'object.create');

ALTER TABLE agents ADD COLUMN owner TEXT;
UPDATE agents SET owner = (SELECT MIN(actor_id) FROM makers WHERE action = 'agent.create' AND subject = agents.id);
ALTER TABLE objects ADD COLUMN owner TEXT;
UPDATE objects SET owner = (SELECT MIN(actor_id) FROM makers WHERE action = 'object.create' AND subject = objects.id);

-- A secret belongs to a project. `is_for_models` marks those that set up the whole org's upstreams. `awaits_shares` is
-- set until Rondo has shared the secret with the projects that name it, which takes opening their sealed entries.
DROP INDEX secrets_by_org;
ALTER TABLE secrets RENAME TO org_secrets;
CREATE TABLE secrets (
    id TEXT PRIMARY KEY,
    org TEXT NOT NULL,
    project_id BIGINT NOT NULL,
    owner TEXT,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    is_operators BIGINT NOT NULL,
    is_for_models BIGINT NOT NULL DEFAULT 0,
    awaits_shares BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (org, name, project_id)
);
CREATE INDEX secrets_by_org ON secrets (org, id);
CREATE INDEX secrets_awaiting_shares ON secrets (id) WHERE awaits_shares = 1;
INSERT INTO secrets (id, org, project_id, owner, name, value, is_operators, awaits_shares, created_at, updated_at)
    SELECT id, org, 1, (
        SELECT actor_id FROM makers
        WHERE makers.org = org_secrets.org AND action = 'secret.create' AND subject = org_secrets.name
        ORDER BY makers.id DESC LIMIT 1
    ), name, value, is_operators, 1, created_at, updated_at FROM org_secrets;
UPDATE secrets SET project_id = COALESCE(
    (SELECT MIN(project_id) FROM api_keys WHERE COALESCE(user_id, id) = secrets.owner),
    (SELECT MIN(id) FROM projects WHERE projects.org = secrets.org),
    1);
DROP TABLE org_secrets;
DROP VIEW makers;

CREATE TABLE secret_shares (
    secret_id TEXT NOT NULL REFERENCES secrets (id),
    project_id BIGINT NOT NULL,
    PRIMARY KEY (secret_id, project_id)
);

-- What a personal loop has written is its owner's. A personal context's name begins with its owner's id and a slash.
UPDATE context_entries SET name = (
    SELECT private_to FROM runs JOIN loops ON loops.id = loop_id WHERE runs.id = context_entries.run_id
) || '/' || name
WHERE EXISTS (
    SELECT 1 FROM runs JOIN loops ON loops.id = loop_id WHERE runs.id = context_entries.run_id AND private_to IS NOT NULL);
ALTER TABLE observations ADD COLUMN private_to TEXT;
UPDATE observations SET private_to = (SELECT private_to FROM loops WHERE loops.id = observations.loop_id);
ALTER TABLE findings ADD COLUMN private_to TEXT;
UPDATE findings SET private_to = (SELECT private_to FROM observations WHERE finding_id = findings.id ORDER BY id LIMIT 1);
ALTER TABLE events ADD COLUMN private_to TEXT;
UPDATE events SET private_to = (
    SELECT private_to FROM loops WHERE loops.project_id = events.project_id AND 'loop:' || loops.name = events.sent_by
) WHERE sent_by LIKE 'loop:%';

DROP INDEX pending_events;
CREATE INDEX pending_events ON events (project_id, id) WHERE fanned_to IS NOT NULL AND vet_at IS NULL;
CREATE INDEX active_loops ON loops (project_id) WHERE status = 'active' AND name IS NOT NULL;

-- This is set on the runs of a process that has been asked to end, whose next interruption does not count.
ALTER TABLE runs ADD COLUMN expects_restart BIGINT NOT NULL DEFAULT 0;

-- Deleting a connection looks at every loop.
ALTER TABLE loops DROP COLUMN pauses_without_connection;
