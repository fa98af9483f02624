-- How many more transactions or multixacts may begin before table `c` gets a vacuum to prevent wraparound.
(SELECT least(
    least(current_setting('autovacuum_freeze_max_age')::bigint,
          min(CASE option_name WHEN 'autovacuum_freeze_max_age' THEN option_value::bigint END)) - age(c.relfrozenxid),
    least(current_setting('autovacuum_multixact_freeze_max_age')::bigint,
          min(CASE option_name WHEN 'autovacuum_multixact_freeze_max_age' THEN option_value::bigint END)) - mxid_age(c.relminmxid))
 FROM pg_options_to_table(c.reloptions))
