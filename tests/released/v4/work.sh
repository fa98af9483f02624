# The work that `make` leaves unfinished.
"$pgrecast" apply --hold "ALTER TABLE orders ALTER total TYPE bigint USING total * 100" >&2
"$pgrecast" apply --hold "ALTER TABLE readings ALTER level TYPE numeric USING level / 2.0" >&2
killed_at "step 1" apply "ALTER TABLE people ADD UNIQUE (email), ALTER id SET NOT NULL"
killed_at indexing migrate migrations
# These stay in the logs. A keyless row must keep its place in a restore, so none is updated.
sql --command "UPDATE orders SET total = 50 WHERE id = 5; INSERT INTO readings VALUES (3)"
sql --command "SELECT recast.try_lock('report', '0b9d6e52-5c1f-4f0e-9f5a-3f1c2d7e8a41', '1000 years')"
