-- What the server's state means for a long change of some tables.
SELECT jsonb_build_object(
    'closest_to_wraparound', (
        SELECT jsonb_build_array(name, transactions_left) FROM (
            SELECT c.oid::regclass::text, @TRANSACTIONS_LEFT@ FROM pg_class c WHERE c.oid = ANY (tables) AND c.relkind IN ('r', 'm')
        ) candidate (name, transactions_left) ORDER BY transactions_left LIMIT 1),
    'freeze_max_age', current_setting('autovacuum_freeze_max_age')::bigint,
    'largest_index', (SELECT coalesce(max(pg_relation_size(indexrelid)), 0) FROM pg_index WHERE indrelid = ANY (tables)),
    'sort_memory', pg_size_bytes(current_setting('maintenance_work_mem')),
    'temp_file_limit', pg_size_bytes(nullif(current_setting('temp_file_limit'), '-1')),
    'slot_limit', pg_size_bytes(nullif(current_setting('max_slot_wal_keep_size'), '-1')),
    'may_read_checkpoint', has_function_privilege('pg_control_checkpoint()', 'EXECUTE'))
FROM (SELECT ARRAY(SELECT jsonb_array_elements_text($1)::oid)) given (tables)
