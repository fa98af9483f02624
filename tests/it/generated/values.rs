//! Column types, their values, and what they can be converted to.
//!
//! Every value is made from a number of three digits, and different numbers give different values,
//! before and after any conversion. So a write that takes unused numbers breaks no constraint.

#[derive(Debug, PartialEq)]
pub struct Type {
    pub name: &'static str,
    /// A value as text, with `%s` for its number.
    template: &'static str,
    /// Each of them rewrites the table.
    pub conversions: &'static [Conversion],
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Conversion {
    /// What follows `TYPE`, with `@` for the column.
    pub clause: &'static str,
    /// A value of the old type that does not convert.
    pub misfit: Option<&'static str>,
    /// Whether the new values can still be compared with the old, and equal them, as a foreign key needs.
    pub keeps_references: bool,
}

const fn to(clause: &'static str) -> Conversion {
    Conversion { clause, misfit: None, keeps_references: false }
}

impl Conversion {
    const fn failing_on(self, misfit: &'static str) -> Self {
        Self { misfit: Some(misfit), ..self }
    }

    const fn keeping_references(self) -> Self {
        Self { keeps_references: true, ..self }
    }
}

pub const WIDEN: Conversion = to("bigint").keeping_references();

pub const INT: Type = Type {
    name: "int",
    template: "%s",
    conversions: &[
        WIDEN,
        to("smallint").failing_on("100000").keeping_references(),
        to("numeric(12, 2)"),
        to("text"),
        to("bigint USING 1000 - @"),
    ],
};
pub const BIGINT: Type = Type {
    name: "bigint",
    template: "%s000",
    conversions: &[to("int").failing_on("3000000000").keeping_references(), to("text USING 'n' || @")],
};
pub const DIGITS: Type = Type {
    name: "text",
    template: "%s",
    conversions: &[
        to("int USING @::int").failing_on("junk"),
        to("varchar(5)").failing_on("far too long").keeping_references(),
    ],
};
pub const PROSE: Type = Type {
    name: "text",
    template: "é '%s\", \\ (x)",
    conversions: &[to("text USING @ || '!'"), to("jsonb USING to_jsonb(ARRAY[@])")],
};
const UUID_TEMPLATE: &str = "00000000-0000-4000-8000-000000000%s";
pub const UUID: Type = Type { name: "uuid", template: UUID_TEMPLATE, conversions: &[to("text")] };
pub const UUID_TEXT: Type =
    Type { name: "text", template: UUID_TEMPLATE, conversions: &[to("uuid USING @::uuid").failing_on("junk")] };
const NUMERIC: Type =
    Type { name: "numeric", template: "%s.250", conversions: &[to("numeric(6, 1)").failing_on("1e9"), to("float8")] };
const TIMESTAMP: Type = Type {
    name: "timestamp",
    template: "2%s-03-04 05:06:07.8",
    conversions: &[to("date"), to("timestamptz USING @ AT TIME ZONE 'Asia/Tokyo'")],
};
const JSONB: Type = Type { name: "jsonb", template: "{\"n\": [%s, null]}", conversions: &[to("text")] };
const ARRAY: Type = Type { name: "int[]", template: "[0:1]={%s,NULL}", conversions: &[to("bigint[]")] };
/// Its values are stored out of line, except for those that COPY brings.
pub const TOASTED: Type = Type {
    name: "text",
    template: "long %s",
    conversions: &[to("varchar(4000)"), to("bytea USING convert_to(@, 'UTF8')")],
};

pub const TYPES: [&Type; 13] =
    [&TOASTED, &TOASTED, &INT, &INT, &BIGINT, &DIGITS, &PROSE, &UUID, &UUID_TEXT, &NUMERIC, &TIMESTAMP, &JSONB, &ARRAY];

impl Type {
    pub fn text(&self, number: u32) -> String {
        self.template.replace("%s", &number.to_string())
    }

    /// The value for the number that a SQL expression gives.
    pub fn computed(&self, number: &str) -> String {
        let text = format!("format({}, {number})", literal(self.template));
        if *self == TOASTED {
            // Digests do not compress, so the value cannot stay in its row.
            return format!("(SELECT string_agg(md5({text} || i), '' ORDER BY i) FROM generate_series(1, 100) i)");
        }
        format!("{text}::{}", self.name)
    }
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// An identifier, or a field of CSV.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}
