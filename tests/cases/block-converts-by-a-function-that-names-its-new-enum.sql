-- about: a forgiving cast must find the block's new enum, or it turns every value to NULL
-- expect: transform
-- group: transactions
-- flags: --assume-large
-- [setup]
CREATE TABLE sales (id serial PRIMARY KEY, state text);
INSERT INTO sales (state) VALUES ('new'), ('paid');
-- [change]
BEGIN;
CREATE TYPE phase AS ENUM ('new', 'paid');
CREATE FUNCTION try_phase(t text) RETURNS phase LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN RETURN t::phase; EXCEPTION WHEN OTHERS THEN RETURN NULL; END $$;
ALTER TABLE sales ALTER state TYPE phase USING try_phase(state);
DROP FUNCTION try_phase;
COMMIT;
-- [writes]
INSERT INTO sales (state) VALUES ('paid'), ('neither');
