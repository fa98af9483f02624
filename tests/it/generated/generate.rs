//! Makes a case from a seed.
//!
//! The change is chosen first. The objects and the writes are then chosen so that plain DDL accepts
//! it, unless a write is meant to leave a value that does not convert.

use fastrand::Rng;

use super::extras::{choose_extras, choose_move};
use super::model::{Action, Body, Column, Layout, Model, Part, Source};
use super::values::{self, Conversion, INT, TOASTED, TYPES, Type, WIDEN, quoted};
use super::writes::{self, Statement, Wrapping, Write};
use crate::conformance::{Moment, Route};

const SCHEMAS: [&str; 3] = ["public", "public", "\"Odd \"\"schema's\""];
const TABLES: [&str; 6] = ["t", "orders", "Order Lines", "select", "a.b\"c", "雪's $$ %s"];
const COLUMNS: [&str; 18] = [
    "id",
    "n",
    "t",
    "new",
    "old",
    "key",
    "row",
    "found",
    "Mixed Case",
    "order",
    "a\"b",
    "it's",
    "a.b",
    "$$",
    "100%s",
    "back\\slash",
    "é雪",
    "a_name_that_takes_all_of_the_sixty_three_bytes_that_a_name_may1",
];

/// A column, and what has been decided about it so far.
#[derive(Clone)]
struct Slot {
    id: usize,
    column: Column,
    fate: Fate,
    uniqueness: Uniqueness,
    is_reference: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Kept,
    /// By the action with this id.
    Converted(Conversion, usize),
    Dropped,
    MadeNotNull,
}

#[derive(Clone, Copy, PartialEq)]
enum Uniqueness {
    None,
    Immediate,
    Deferrable,
}

impl Slot {
    fn is_given(&self) -> bool {
        self.column.source == Source::Given
    }

    fn keeps_references(&self) -> bool {
        match self.fate {
            Fate::Converted(conversion, _) => conversion.keeps_references,
            Fate::Dropped => false,
            Fate::Kept | Fate::MadeNotNull => true,
        }
    }
}

struct Generator {
    random: Rng,
    model: Model,
    names: Vec<&'static str>,
    slots: Vec<Slot>,
    /// The id of the primary key.
    key: Option<usize>,
    /// The id of the table `child`.
    child: Option<usize>,
}

pub fn generate(seed: u64) -> Model {
    use Layout::{Hash, Inherited, Nested, Range, Single};
    let mut random = Rng::with_seed(seed);
    let schema = random.choice(SCHEMAS).unwrap();
    let model = Model {
        seed,
        schema,
        table: format!("{schema}.{}", quoted(random.choice(TABLES).unwrap())),
        layout: random.choice([Single, Single, Single, Single, Range, Hash, Nested, Inherited]).unwrap(),
        rows: if random.u32(..12) == 0 { 0 } else { random.u32(12..=writes::MOST_ROWS) },
        moment: random.choice([Moment::Held, Moment::Cutover]).unwrap(),
        route: Route::Alone,
        is_block: false,
        parts: Vec::new(),
    };
    let mut names = COLUMNS.to_vec();
    random.shuffle(&mut names);

    let mut generator = Generator { random, model, names, slots: Vec::new(), key: None, child: None };
    generator.add_columns();
    generator.add_key();
    generator.add_actions();
    (0..generator.slots.len()).for_each(|index| generator.add_constraints(index));
    generator.add_dependents();
    generator.add_child();
    generator.add_writes();
    if generator.random.bool() {
        generator.make_block();
    }
    generator.choose_route();
    generator.model
}

impl Generator {
    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn pick_slot(&mut self, suits: impl Fn(&Slot) -> bool) -> Option<Slot> {
        let slots: Vec<&Slot> = self.slots.iter().filter(|slot| suits(slot)).collect();
        self.random.choice(slots).cloned()
    }

    fn add(&mut self, needs: &[usize], body: Body) -> usize {
        let id = self.model.parts.len();
        self.model.parts.push(Part { id, needs: needs.to_vec(), body });
        id
    }

    /// `@` in `sql` stands for the table.
    fn add_object(&mut self, needs: &[usize], sql: &str) -> usize {
        self.add(needs, Body::Object(sql.replace('@', &self.model.table)))
    }

    fn add_action(&mut self, needs: &[usize], sql: &str, rewrites: bool) -> usize {
        self.add(needs, Body::Action(Action { sql: sql.to_owned(), rewrites, draws: sql.starts_with("ADD drawn") }))
    }

    fn add_column(&mut self, kind: &'static Type, source: Source, is_key: bool) {
        // A child would inherit an identity's NOT NULL, and not its values.
        let lacks_identity = source == Source::Identity && self.model.layout == Layout::Inherited;
        let source = if lacks_identity { Source::Serial } else { source };
        let column = Column { name: quoted(self.names.pop().unwrap()), kind, source, is_key };
        let id = self.add(&[], Body::Column(column.clone()));
        if source != Source::Dropped {
            let (fate, uniqueness) = (Fate::Kept, Uniqueness::None);
            self.slots.push(Slot { id, column, fate, uniqueness, is_reference: false });
        }
    }

    fn add_columns(&mut self) {
        use Source::{Default, Dropped, Generated, Given, Identity, Serial};
        if self.one_in(3) {
            self.add_column(&INT, Dropped, false);
        }
        let key: &[(&'static Type, Source)] = match self.random.u32(..10) {
            0 => &[(&INT, Given)],
            1 => &[(&INT, Serial)],
            2 => &[(&INT, Identity)],
            3 => &[(&values::PROSE, Given)],
            4 => &[(&values::UUID, Given)],
            5 => &[(&values::UUID_TEXT, Given)],
            6 | 7 => &[(&values::DIGITS, Given), (&values::BIGINT, Given)],
            _ => &[],
        };
        key.iter().for_each(|&(kind, source)| self.add_column(kind, source, true));
        for _ in 0..self.random.u32(2..5) {
            let kind = self.pick(&TYPES);
            self.add_column(kind, Given, false);
            if self.one_in(3) {
                let source = self.pick(&[Default, Serial, Identity, Generated, Dropped]);
                self.add_column(&INT, source, false);
            }
        }
    }

    /// The columns with the partition key, which a unique constraint must include.
    fn unique_list(&self, columns: &str) -> String {
        if self.model.layout.is_partitioned() { format!("{columns}, zone") } else { columns.to_owned() }
    }

    fn key_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| slot.column.is_key)
    }

    fn key_list(&self) -> String {
        let names: Vec<&str> = self.key_slots().map(|slot| slot.column.name.as_str()).collect();
        self.unique_list(&names.join(", "))
    }

    fn add_key(&mut self) {
        let needs: Vec<usize> = self.key_slots().map(|slot| slot.id).collect();
        if !needs.is_empty() {
            self.key = Some(self.add_object(&needs, &format!("ALTER TABLE @ ADD PRIMARY KEY ({})", self.key_list())));
        }
    }

    fn add_actions(&mut self) {
        for index in 0..self.slots.len() {
            self.slots[index].fate = self.choose_fate(&self.slots[index].clone());
        }
        if self.one_in(3) || !self.model.actions().any(|action| action.rewrites) {
            self.add_new_column();
        }
        if self.one_in(5) {
            let sql = self.pick(&["ADD CHECK (hits >= 0)", "ALTER hits SET DEFAULT 1", "ADD fixed text DEFAULT 'x'"]);
            self.add_action(&[], sql, false);
        }
    }

    fn choose_fate(&mut self, slot: &Slot) -> Fate {
        let Column { name, kind, source, .. } = &slot.column;
        match self.random.u32(..12) {
            0..4 if *source != Source::Generated => {
                let conversion = if slot.is_given() { self.pick(kind.conversions) } else { WIDEN };
                let sql = format!("ALTER {name} TYPE {}", conversion.clause.replace('@', name));
                Fate::Converted(conversion, self.add_action(&[slot.id], &sql, true))
            }
            4 if !slot.column.is_key => {
                self.add_action(&[slot.id], &format!("DROP {name}"), false);
                Fate::Dropped
            }
            5 if !slot.column.is_key => {
                self.add_action(&[slot.id], &format!("ALTER {name} SET NOT NULL"), false);
                Fate::MadeNotNull
            }
            _ => Fate::Kept,
        }
    }

    fn add_new_column(&mut self) {
        let mut needs = Vec::new();
        let sql = match self.random.u32(..5) {
            0 => "ADD drawn uuid NOT NULL DEFAULT gen_random_uuid()",
            // PostgreSQL adds no identity to a table with children.
            1 if self.model.layout == Layout::Single => "ADD drawn bigint GENERATED ALWAYS AS IDENTITY",
            1 | 2 => "ADD drawn bigserial",
            3 => "ADD derived int GENERATED ALWAYS AS (tag * 2 + hits) STORED",
            _ => {
                let function = "CREATE FUNCTION seven() RETURNS int VOLATILE LANGUAGE plpgsql AS 'BEGIN RETURN 7; END'";
                needs.push(self.add_object(&[], function));
                "ADD steady int DEFAULT seven()"
            }
        };
        self.add_action(&needs, sql, true);
    }

    fn add_constraints(&mut self, index: usize) {
        let slot = self.slots[index].clone();
        let (name, needs) = (&slot.column.name, [slot.id]);
        if self.one_in(5) {
            let validity = self.pick(&["", " NOT VALID"]);
            self.add_object(&needs, &format!("ALTER TABLE @ ADD CHECK (concat({name}) <> 'x'){validity}"));
        }
        // It is too long for an index.
        if *slot.column.kind == TOASTED {
            return;
        }
        if self.one_in(4) {
            let indexes = [
                format!("({name} DESC) INCLUDE (hits)"),
                format!("({name}) WHERE tag % 2 = 0"),
                format!("(coalesce({name}, {name}), (tag + 1))"),
                format!("(tag) WHERE {name} IS NOT NULL"),
            ];
            let index = self.pick(&indexes);
            self.add_object(&needs, &format!("CREATE INDEX ON @ {index}"));
        }
        if slot.is_given() && !slot.column.is_key && self.one_in(3) {
            let list = self.unique_list(name);
            let (constraint, uniqueness) = match self.random.u32(..4) {
                0 if !self.model.layout.is_partitioned() => (format!("EXCLUDE ({name} WITH =)"), Uniqueness::Immediate),
                1 => (format!("UNIQUE ({list}) DEFERRABLE"), Uniqueness::Deferrable),
                2 => (format!("UNIQUE ({list}) DEFERRABLE INITIALLY DEFERRED"), Uniqueness::Deferrable),
                _ => (format!("UNIQUE ({list})"), Uniqueness::Immediate),
            };
            self.add_object(&needs, &format!("ALTER TABLE @ ADD {constraint}"));
            self.slots[index].uniqueness = uniqueness;
        }
        if slot.is_given() && *slot.column.kind == INT && slot.keeps_references() && self.random.bool() {
            let parent = format!("parent_{index}");
            let sql = format!(
                "CREATE TABLE {parent} (id int PRIMARY KEY); INSERT INTO {parent} SELECT generate_series(100, 999);\n\
                 ALTER TABLE @ ADD FOREIGN KEY ({name}) REFERENCES {parent}"
            );
            self.add_object(&needs, &sql);
            self.slots[index].is_reference = true;
        }
    }

    fn add_dependents(&mut self) {
        // PostgreSQL neither converts nor drops a column that a view uses.
        if self.random.bool()
            && let Some(Slot { id, column, .. }) = self.pick_slot(|slot| slot.fate == Fate::Kept)
        {
            let view = self.add_object(&[id], &format!("CREATE VIEW inner_view AS SELECT tag, {} FROM @", column.name));
            self.add_object(&[view], "CREATE VIEW outer_view AS SELECT * FROM inner_view WHERE tag % 2 = 0");
        }
        if self.one_in(3) {
            self.add_object(
                &[],
                "CREATE TABLE audit (operation text, tag int);\n\
                 CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS \
                 'BEGIN INSERT INTO public.audit VALUES (tg_op, coalesce(NEW.tag, OLD.tag)); RETURN NULL; END';\n\
                 CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON @ FOR EACH ROW EXECUTE FUNCTION audit()",
            );
        }
        if self.one_in(4) {
            self.add_object(
                &[],
                "CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS \
                 'BEGIN NEW.hits := NEW.hits + 10; RETURN NEW; END';\n\
                 CREATE TRIGGER bump BEFORE INSERT OR UPDATE ON @ FOR EACH ROW EXECUTE FUNCTION bump()",
            );
        }
    }

    /// Another table, which refers to this one where it can, and may be changed together with it.
    fn add_child(&mut self) {
        if self.one_in(3) {
            return;
        }
        let key = self.key.filter(|_| self.key_slots().all(Slot::keeps_references));
        let child = match key {
            Some(key) => {
                let (list, only) = (self.key_list(), if self.model.layout == Layout::Inherited { "ONLY " } else { "" });
                let on_delete = self.pick(&["CASCADE", "SET NULL"]);
                let sql = format!(
                    "CREATE TABLE child AS SELECT {list}, tag AS amount FROM {only}@ WHERE tag % 2 = 1;\n\
                     ALTER TABLE child ADD FOREIGN KEY ({list}) REFERENCES @ ON UPDATE CASCADE ON DELETE {on_delete}"
                );
                self.add_object(&[key], &sql)
            }
            None => self.add_object(&[], "CREATE TABLE child AS SELECT generate_series(1, 9) AS amount"),
        };
        self.child = Some(child);
        if self.random.bool() {
            let mut sql = "ALTER TABLE child ALTER amount TYPE bigint".to_owned();
            for slot in self.key_slots().filter(|_| key.is_some()) {
                if let Fate::Converted(conversion, _) = slot.fate {
                    sql += &format!(", ALTER {} TYPE {}", slot.column.name, conversion.clause);
                }
            }
            self.add(&[child], Body::Companion(sql));
        }
    }

    /// Its steps are those that a copy can take in: no row change meets a trigger, a cascade or a check that is not valid.
    fn make_block(&mut self) {
        self.model.is_block = true;
        let may_change_rows = !["TRIGGER", "NOT VALID"].iter().any(|text| self.model.has_object(text));
        if self.random.bool() {
            let check = self.add_object(&[], "ALTER TABLE @ ADD CONSTRAINT tagged CHECK (tag > 0)");
            let sql = "ALTER TABLE @ DROP CONSTRAINT tagged;\nALTER TABLE @ ADD CONSTRAINT tagged CHECK (tag > 1)";
            self.add_step(&[check], sql);
        }
        if may_change_rows && self.random.bool() {
            let sql = "ALTER TABLE @ ADD filled varchar(9);\nUPDATE @ SET filled = tag + hits WHERE zone > 0;\n\
                       UPDATE @ SET filled = coalesce(filled, 'none');\nALTER TABLE @ ALTER filled SET NOT NULL";
            let filled = self.add_step(&[], sql);
            if self.random.bool() {
                self.add_step(&[filled], "ALTER TABLE @ RENAME filled TO \"Label\"");
            }
        }
        if may_change_rows && !self.model.has_object("ON DELETE") && !self.model.must_fail() && self.random.bool() {
            self.add_step(&[], "DELETE FROM @ WHERE (tag + hits) % 4 = 0");
        }
        if self.one_in(3) {
            self.add_step(&[], "CREATE INDEX ON @ (hits, tag)");
        }
        if self.one_in(3) {
            self.add_step(&[], "CREATE TABLE fresh (id serial PRIMARY KEY);\nINSERT INTO fresh DEFAULT VALUES");
        }
        let extras = choose_extras(&mut self.random, &self.model);
        let moved = choose_move(self.model.seed).filter(|_| extras.is_empty() && may_change_rows);
        for extra in extras.into_iter().chain(moved) {
            self.add(&[], Body::Extra(extra));
        }
    }

    /// Half of the cases go alone, since only that route has the writes in flight.
    fn choose_route(&mut self) {
        let case = self.model.case();
        let routes: Vec<Route> = Route::ALL[1..].iter().copied().filter(|route| route.takes(&case, true)).collect();
        if !routes.is_empty() && self.random.bool() {
            self.model.route = self.pick(&routes);
        }
    }

    fn add_step(&mut self, needs: &[usize], sql: &str) -> usize {
        self.add(needs, Body::Step(sql.replace('@', &self.model.table)))
    }

    fn add_writes(&mut self) {
        let count = self.random.u32(3..=writes::MOST);
        for place in 1..=count {
            let (needs, statement) = loop {
                if let Some(choice) = self.choose_statement() {
                    break choice;
                }
            };
            self.add_write(place, &needs, statement);
        }
        // It comes last, so that no other write repairs it.
        let can_misfit = |slot: &Slot| matches!(slot.fate, Fate::Converted(Conversion { misfit: Some(_), .. }, _));
        if self.random.bool()
            && let Some(slot) = self.pick_slot(|slot| can_misfit(slot) && !slot.is_reference)
            && let Fate::Converted(Conversion { misfit: Some(value), .. }, action) = slot.fate
        {
            let statement = Statement::Misfit { column: slot.column, value, is_repaired: self.one_in(3) };
            self.add_write(count, &[action], statement);
        }
    }

    fn add_write(&mut self, place: u32, needs: &[usize], statement: Statement) {
        use Wrapping::{Committed, RolledBack, SavepointReleased, SavepointRetried, SavepointRolledBack};
        let unusual = [RolledBack, SavepointReleased, SavepointRetried, SavepointRolledBack];
        let wrapping = if self.one_in(3) { self.pick(&unusual) } else { Committed };
        let isolation = self.pick(&writes::ISOLATION_LEVELS);
        self.add(needs, Body::Write(Write { place, statement, wrapping, isolation }));
    }

    /// A statement and what it needs, or nothing if the one that was drawn does not suit this table.
    fn choose_statement(&mut self) -> Option<(Vec<usize>, Statement)> {
        let on = |slot: Slot, statement: fn(Column) -> Statement| (vec![slot.id], statement(slot.column));
        let is_unique = |slot: &Slot| slot.column.is_key || slot.uniqueness != Uniqueness::None;
        let may_be_null = |slot: &Slot| slot.is_given() && !slot.column.is_key && slot.fate != Fate::MadeNotNull;
        Some(match self.random.u32(..14) {
            0 => (vec![], Statement::Insert),
            1 => (vec![], Statement::Copy),
            2 => (vec![], Statement::Delete),
            3 => (vec![], Statement::Reinsert),
            4 => (vec![], Statement::Move),
            5 if self.model.layout.is_partitioned() => (vec![], Statement::Move),
            6 if !self.slots.iter().any(is_unique) => (vec![], Statement::Duplicate),
            7 => on(self.pick_slot(Slot::is_given)?, Statement::Update),
            8 => on(self.pick_slot(|slot| slot.column.is_key)?, Statement::Update),
            9 => on(self.pick_slot(may_be_null)?, Statement::Nullify),
            10 => on(self.pick_slot(|slot| slot.is_given() && is_unique(slot))?, Statement::Swap),
            11 => on(self.pick_slot(|slot| slot.uniqueness == Uniqueness::Deferrable)?, Statement::SwapAtOnce),
            12 if self.key_slots().all(Slot::is_given) => (vec![self.key?], Statement::Upsert(self.key_list())),
            13 => {
                (vec![self.child?], Statement::Other("UPDATE child SET amount = -amount WHERE amount % 3 = 0".into()))
            }
            _ => return None,
        })
    }
}
