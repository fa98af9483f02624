# The work that `make` leaves unfinished.
"$pgrecast" apply --hold --file block.sql >&2
"$pgrecast" apply --keep-old 1h "ALTER TABLE people ALTER age TYPE bigint, DROP fax" >&2
"$pgrecast" apply --key cents "UPDATE prices SET cents = cents * 10" >&2
# The row whose step is 0 stops it.
if "$pgrecast" apply --batch --max-rate 200 "UPDATE counters SET n = n + 1 / step" >&2; then
    echo "The batches did not stop." >&2
    exit 1
fi
sql --command "SELECT recast.submit('ALTER TABLE readings ALTER level TYPE bigint USING level * 2')"
sql --command "UPDATE orders SET total = 2 WHERE id = 5; UPDATE people SET age = 31 WHERE id = 1"
sql --command "UPDATE recast.registry SET kept_until = '3000-01-01' WHERE kind = 'revert'"
