WITH written AS (
    INSERT INTO recast.mutex AS m
    VALUES ($1, $2, $3, $4, $5, clock_timestamp(), clock_timestamp(), clock_timestamp() + $6 * interval '1 s')
    ON CONFLICT (kind, key) DO UPDATE
    SET holder = excluded.holder, token = greatest(m.token, excluded.token), owner = excluded.owner,
        renewed_at = excluded.renewed_at, expires_at = greatest(m.expires_at, excluded.expires_at)
    WHERE m.holder = excluded.holder OR m.expires_at <= clock_timestamp()
    RETURNING true)
SELECT EXISTS (SELECT FROM written)
