-- What keeps tables that Citus has in its charge from being swapped, each with its remedy.
WITH relation AS MATERIALIZED (
    SELECT c.*, p.*, pg_describe_object('pg_class'::regclass, c.oid, 0) AS label, part = 'tables' AS is_remade
    FROM unnest(ARRAY['tables', 'neighbours']) part, jsonb_array_elements_text($1 -> part) given
    JOIN pg_class c ON c.oid = given::oid
    LEFT JOIN pg_dist_partition p ON logicalrelid = c.oid
), remade AS (
    SELECT * FROM relation WHERE is_remade AND logicalrelid IS NOT NULL
), obstacle (object, cause, remedy) AS (
    SELECT label, 'is a local table in the metadata of Citus', 'Distribute it, or make it a reference table.'
    FROM relation WHERE partmethod = 'n' AND repmodel <> 't' AND colocationid = 0
    UNION ALL
    SELECT label, 'is distributed by ranges', 'Distribute it by hash.' FROM relation WHERE partmethod IN ('a', 'r')
    UNION ALL
    SELECT label, 'is not distributed, and would be swapped with a table that is', 'Change the two in separate transactions.'
    FROM relation WHERE is_remade AND logicalrelid IS NULL AND EXISTS (SELECT FROM remade)
    UNION ALL
    SELECT r.label, rule.cause, rule.remedy FROM remade r, LATERAL (VALUES
        (r.partmethod = 'h' AND r.repmodel <> 's', 'has replicated shards', 'Give it a replication factor of 1.'),
        (r.relam NOT IN (0, 2), 'is not stored in a heap', 'Run the statement at a quiet time.'),
        (r.relnamespace IN (SELECT schemaid FROM pg_dist_schema),
         'is in a distributed schema, and cannot leave it', 'Run the statement at a quiet time.'),
        (EXISTS (SELECT FROM pg_index WHERE indrelid = r.oid AND indisclustered),
         'has an index to cluster on, which Citus cannot set again', 'Run the statement at a quiet time.')
    ) rule (applies, cause, remedy)
    WHERE rule.applies
    UNION ALL
    SELECT pg_describe_object(used.classid, used.objid, 0),
           format('uses sequence %s, which Citus cannot pass to another table', owned.objid::regclass),
           'Drop it, and create it again afterwards.'
    FROM remade r
    JOIN pg_depend owned ON owned.refclassid = 'pg_class'::regclass AND owned.refobjid = r.oid AND owned.classid = 'pg_class'::regclass
    JOIN pg_sequence ON seqrelid = owned.objid
    JOIN pg_depend used ON used.refclassid = 'pg_class'::regclass AND used.refobjid = owned.objid AND used.deptype = 'n'
    WHERE NOT EXISTS (SELECT FROM pg_attrdef f JOIN remade ON remade.oid = f.adrelid
                      WHERE used.classid = 'pg_attrdef'::regclass AND f.oid = used.objid)
    UNION ALL
    SELECT * FROM (
        SELECT format('node %s:%s', nodename, nodeport), rule.cause, rule.remedy FROM pg_dist_node, LATERAL (VALUES
            (NOT shouldhaveshards, 'takes no shards, so no work can be sent to it', 'Remove the node, or let it have shards.'),
            (NOT hasmetadata OR NOT metadatasynced, 'lacks the metadata', 'Run SELECT start_metadata_sync_to_all_nodes().')
        ) rule (applies, cause, remedy)
        WHERE noderole = 'primary' AND isactive AND groupid <> 0 AND rule.applies
        UNION ALL
        SELECT 'this server', 'is a worker', 'Connect to the coordinator.' FROM pg_dist_local_group WHERE groupid <> 0
        UNION ALL
        SELECT format('publication %I', pubname), 'is FOR ALL TABLES, on Citus', 'Publish a list of tables instead.'
        FROM pg_publication WHERE puballtables
    ) cluster WHERE EXISTS (SELECT FROM remade)
)
SELECT DISTINCT to_jsonb(obstacle) FROM obstacle
