-- Version 3. What was known of a person after a session, so that their next need not go through all
-- the earlier ones. It is derived from the other tables, and may be deleted at any time.
CREATE TABLE checkpoints (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    digest TEXT NOT NULL,      -- of all that it was derived from
    state TEXT NOT NULL        -- JSON
);
