//! A seeded history of varied migrations, for a test and a benchmark.

use std::path::{Path, PathBuf};

/// Writes `count` sqlx files into `folder`, and returns them in order.
pub fn generate(folder: &Path, count: usize) -> Vec<PathBuf> {
    let (mut random, mut tables) = (fastrand::Rng::with_seed(7), Vec::new());
    let file = |n: usize| {
        let mut pick = || tables.get(random.usize(..tables.len().max(1))).copied().unwrap_or(0);
        let (t, other) = (format!("t{}", pick()), format!("t{}", pick()));
        let sql = match if tables.is_empty() { 0 } else { random.u8(..12) } {
            0..3 => {
                tables.push(n);
                format!(
                    "CREATE TABLE t{n} (id serial PRIMARY KEY, name varchar(20) NOT NULL, at timestamptz DEFAULT now());
                     CREATE INDEX ON t{n} (name); INSERT INTO t{n} (name) VALUES ('a;b'), ('c');"
                )
            }
            3 => format!("ALTER TABLE {t} ADD c{n} int DEFAULT 0; ALTER TABLE {t} ALTER c{n} TYPE numeric, ALTER c{n} SET NOT NULL;"),
            4 => format!("ALTER TABLE {t} ADD r{n} int REFERENCES {other};\r\nCREATE INDEX ON {t} (r{n});\r\n"),
            5 => format!("alter table {t} add check (id > -{n}), add unique (id, at) -- no semicolon"),
            6 => format!("CREATE VIEW v{n} AS SELECT name FROM {t}; COMMENT ON VIEW v{n} IS 'größe';"),
            7 => format!(
                "CREATE FUNCTION f{n}() RETURNS trigger LANGUAGE plpgsql AS $body$ BEGIN NEW.at := now(); RETURN NEW; END $body$;
                 CREATE TRIGGER touch{n} BEFORE UPDATE ON {t} FOR EACH ROW EXECUTE FUNCTION f{n}();"
            ),
            8 => format!("CREATE TYPE e{n} AS ENUM ('on', 'off'); ALTER TABLE {t} ADD s{n} e{n}; UPDATE {t} SET s{n} = 'on';"),
            9 => format!("BEGIN; ALTER TABLE {t} ADD u{n} uuid DEFAULT gen_random_uuid(); ALTER TABLE {t} RENAME u{n} TO w{n}; COMMIT;"),
            10 => format!("DO $$ BEGIN ALTER TABLE {t} ADD d{n} text; END $$; /* a /* nested */ note */ ALTER TABLE {t} DROP d{n};"),
            _ if n.is_multiple_of(5) => format!("-- no-transaction\nCREATE INDEX CONCURRENTLY ON {t} (at);"),
            _ => format!("ALTER TABLE {t} ALTER id TYPE bigint;"),
        };
        let path = folder.join(format!("{n:04}_change.sql"));
        std::fs::write(&path, sql).unwrap();
        path
    };
    (1..=count).map(file).collect()
}
