-- The `call_id` of the call that made this one.
ALTER TABLE audit ADD COLUMN parent_id TEXT;
