-- Numbers that move when a table or a descendant is scanned or rewritten, or gets or rebuilds an index. NULL if they would not.
WITH RECURSIVE tree (oid) AS (
    SELECT @TABLE@::oid UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid
)
SELECT CASE WHEN current_setting('track_counts')::bool THEN
    ARRAY[sum(pg_stat_get_xact_numscans(member)), sum(pg_relation_filenode(member)::bigint)]::bigint[] END
FROM tree, unnest(tree.oid || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = tree.oid)) member
