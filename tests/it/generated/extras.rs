//! Routines, sequences and new objects, whose statements stand at any place in a block.
//!
//! In their SQL, `@` stands for the table and `#` for its schema. What looks at the table writes down what it has
//! seen, so that a statement which runs out of its order leaves other rows.

use fastrand::Rng;

use super::model::Model;

/// The place after all of the block's other statements.
pub const END: u32 = 100;

#[derive(Debug, PartialEq)]
pub struct Theme {
    pub name: &'static str,
    setup: &'static str,
    /// They keep this order.
    statements: &'static [&'static str],
    /// The statement whose effect pgrecast cannot know.
    pub unknown: Option<usize>,
    /// What is written to its own tables while the change runs.
    writes: &'static str,
    /// A query for `[after]`.
    probe: &'static str,
    /// The new column whose values depend on the order of the rows.
    pub unordered: Option<&'static str>,
    /// Whether a failed block leaves its mark, as it does on a sequence that it has not made.
    outlasts_rollback: bool,
}

const PLAIN: Theme = Theme {
    name: "",
    setup: "",
    statements: &[],
    unknown: None,
    writes: "",
    probe: "",
    unordered: None,
    outlasts_rollback: false,
};

pub static THEMES: [Theme; 14] = [
    Theme {
        name: "a new function in USING",
        setup: "ALTER TABLE @ ADD measure int DEFAULT 3",
        statements: &[
            "CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql AS 'SELECT n * 2'",
            "CREATE FUNCTION scaled(n int) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN public.twice(n) + 1; END'",
            "ALTER TABLE @ ALTER measure TYPE bigint USING scaled(measure + tag)",
        ],
        ..PLAIN
    },
    Theme {
        name: "a new function in a default",
        statements: &[
            "CREATE FUNCTION nine() RETURNS int VOLATILE LANGUAGE plpgsql AS 'BEGIN RETURN 9; END'",
            "ALTER TABLE @ ADD nine int DEFAULT nine()",
        ],
        ..PLAIN
    },
    Theme {
        name: "a DO that reads the table",
        setup: "CREATE TABLE seen_by_do (total bigint, width bigint)",
        statements: &["DO $body$ BEGIN INSERT INTO seen_by_do SELECT sum(tag + hits), \
             max((SELECT count(*) FROM jsonb_object_keys(to_jsonb(whole)))) FROM @ whole; END $body$"],
        unknown: Some(0),
        ..PLAIN
    },
    Theme {
        name: "a DO that only makes a type",
        statements: &[
            "DO $body$ BEGIN CREATE TYPE shade AS ENUM ('dark'); EXCEPTION WHEN duplicate_object THEN NULL; END $body$",
        ],
        ..PLAIN
    },
    Theme {
        name: "a CALL that writes the table",
        statements: &[
            "CREATE PROCEDURE touch() LANGUAGE plpgsql AS \
             $body$ BEGIN UPDATE @ SET hits = hits + 101 WHERE tag % 5 = 0; END $body$",
            "CALL touch()",
        ],
        unknown: Some(1),
        ..PLAIN
    },
    Theme {
        name: "a SELECT of a function that writes",
        setup: "CREATE TABLE seen_by_select (total bigint, width bigint);\n\
                CREATE FUNCTION look() RETURNS void LANGUAGE plpgsql AS $body$ BEGIN INSERT INTO seen_by_select \
                SELECT sum(tag + hits), max((SELECT count(*) FROM jsonb_object_keys(to_jsonb(whole)))) FROM @ whole; \
                END $body$",
        statements: &["SELECT look()"],
        unknown: Some(0),
        ..PLAIN
    },
    Theme {
        name: "a SELECT of a pure function",
        statements: &["CREATE FUNCTION successor(n int) RETURNS int LANGUAGE sql RETURN n + 1", "SELECT successor(1)"],
        ..PLAIN
    },
    Theme {
        name: "a new sequence as a default",
        statements: &[
            "CREATE SEQUENCE #.tickets START 1000",
            "ALTER TABLE @ ADD ticket bigint NOT NULL DEFAULT nextval($name$#.tickets$name$)",
            "ALTER SEQUENCE #.tickets OWNED BY @.ticket",
        ],
        probe: "SELECT count(*) - count(DISTINCT ticket), min(ticket) >= 1000, \
                max(ticket) < nextval($name$#.tickets$name$) FROM @",
        unordered: Some("ticket"),
        ..PLAIN
    },
    Theme {
        name: "setval of a sequence that a new column draws on",
        setup: "CREATE SEQUENCE stamps",
        statements: &["SELECT setval('stamps', 50000)", "ALTER TABLE @ ADD stamp bigint DEFAULT nextval('stamps')"],
        unknown: Some(0),
        probe: "SELECT count(*) - count(DISTINCT stamp), min(stamp) > 50000, max(stamp) < nextval('stamps') FROM @",
        unordered: Some("stamp"),
        outlasts_rollback: true,
        ..PLAIN
    },
    Theme {
        name: "setval of another sequence",
        setup: "CREATE SEQUENCE counter",
        statements: &["SELECT setval('counter', 500)"],
        probe: "SELECT nextval('counter')",
        outlasts_rollback: true,
        ..PLAIN
    },
    Theme {
        name: "ALTER SEQUENCE",
        setup: "CREATE SEQUENCE ladder",
        statements: &["ALTER SEQUENCE ladder RESTART 70 INCREMENT 5"],
        probe: "SELECT nextval('ladder'), nextval('ladder')",
        ..PLAIN
    },
    Theme {
        name: "a new enum",
        setup: "ALTER TABLE @ ADD phase text",
        statements: &[
            "CREATE TYPE parity AS ENUM ('even', 'odd')",
            "ALTER TABLE @ ALTER phase TYPE parity USING (ARRAY['even', 'odd'])[1 + tag % 2]::parity",
        ],
        ..PLAIN
    },
    Theme {
        name: "a new domain",
        statements: &["CREATE DOMAIN positive AS int CHECK (VALUE > 0)", "ALTER TABLE @ ADD score positive DEFAULT 4"],
        probe: "UPDATE @ SET score = 0",
        ..PLAIN
    },
    Theme {
        name: "a new table with rows and a foreign key",
        statements: &[
            "CREATE TABLE kinds (id serial PRIMARY KEY, name text)",
            "INSERT INTO kinds (name) VALUES ('first'), ('second')",
            "ALTER TABLE @ ADD kind int DEFAULT 2 REFERENCES kinds",
        ],
        probe: "DELETE FROM kinds WHERE id = 2",
        ..PLAIN
    },
];

/// Each changes rows by those of another table, which is written too.
pub static MOVES: [Theme; 2] = [
    Theme {
        name: "a fill from another table",
        setup: "CREATE TABLE rates AS SELECT n, n * 7 AS rate FROM generate_series(0, 5) n",
        statements: &[
            "ALTER TABLE @ ADD rated int",
            "UPDATE @ own SET rated = rate FROM rates WHERE rates.n = own.tag % 8",
        ],
        writes: "UPDATE rates SET rate = -rate WHERE n < 2; UPDATE rates SET n = 7 WHERE n = 3; DELETE FROM rates WHERE n = 4",
        ..PLAIN
    },
    Theme {
        name: "a fill by a count of another table",
        setup: "CREATE TABLE votes AS SELECT n % 4 AS choice FROM generate_series(1, 9) n",
        statements: &[
            "ALTER TABLE @ ADD voted bigint",
            "UPDATE @ own SET voted = (SELECT count(*) FROM votes WHERE choice = own.tag % 6)",
        ],
        writes: "INSERT INTO votes VALUES (1), (5); DELETE FROM votes WHERE choice = 2",
        ..PLAIN
    },
];

/// A theme as one block has it.
#[derive(Debug, Clone, PartialEq)]
pub struct Extra {
    pub theme: &'static Theme,
    /// For each statement, how far into the block it stands, from 0 to [`END`].
    places: Vec<u32>,
}

/// A statement of a block.
pub struct Placed {
    pub place: u32,
    pub sql: String,
    pub is_unknown: bool,
}

pub fn choose_extras(random: &mut Rng, model: &Model) -> Vec<Extra> {
    let mut themes: Vec<&Theme> =
        THEMES.iter().filter(|theme| !(theme.outlasts_rollback && model.must_fail())).collect();
    random.shuffle(&mut themes);
    themes.truncate(random.usize(0..=5));
    let place = |theme: &'static Theme| {
        let mut places: Vec<u32> = theme.statements.iter().map(|_| random.u32(..=END)).collect();
        places.sort_unstable();
        // Anywhere but at the end, an unknown effect tends to get the block refused, which shows little else.
        if let Some(unknown) = theme.unknown
            && random.u32(..3) > 0
        {
            places[unknown..].fill(END);
        }
        Extra { theme, places }
    };
    themes.into_iter().map(place).collect()
}

/// A move at the end of a block, for every other seed.
pub fn choose_move(seed: u64) -> Option<Extra> {
    let theme = MOVES.get(seed as usize % (2 * MOVES.len()))?;
    Some(Extra { theme, places: vec![END; theme.statements.len()] })
}

impl Extra {
    pub fn setup(&self, model: &Model) -> String {
        line(self.theme.setup, model)
    }

    pub fn writes(&self, model: &Model) -> String {
        line(self.theme.writes, model)
    }

    pub fn probe(&self, model: &Model) -> String {
        line(self.theme.probe, model)
    }

    pub fn statements(&self, model: &Model) -> impl Iterator<Item = Placed> {
        self.theme.statements.iter().zip(&self.places).enumerate().map(|(index, (sql, &place))| Placed {
            place,
            sql: filled(sql, model),
            is_unknown: self.theme.unknown == Some(index),
        })
    }
}

fn filled(sql: &str, model: &Model) -> String {
    sql.replace('#', model.schema).replace('@', &model.table)
}

fn line(sql: &str, model: &Model) -> String {
    if sql.is_empty() { String::new() } else { format!("{};\n", filled(sql, model)) }
}
