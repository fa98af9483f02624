//! SQL as text: names, statements and their rewriting. Nothing here talks to a server.
//!
//! Tokens are private to this module. The rest of the crate matches on typed values.

mod analyse;
mod apart;
#[cfg(test)]
mod arbitrary;
mod chain;
mod citus;
mod database_name;
mod expression;
mod gaps;
mod grammar;
mod ident;
mod lex;
mod lifetime;
mod markers;
mod objects;
mod phrases;
mod plpgsql;
mod printed;
mod rename;
mod reparse;
mod risks;
mod row_change;
mod row_move;
mod row_write;
mod sent;
mod source;
mod split;
mod statement;
mod subqueries;
mod targets;
mod temporary;
mod tenant;
mod tools;
mod transaction;

pub(crate) use analyse::parse;
pub(crate) use citus::for_citus;
pub(crate) use database_name::with_database_renamed;
pub(crate) use expression::{Term, columns_read, is_bare_column, only_casts, unqualified};
pub(crate) use gaps::{Gap, gaps};
pub(crate) use grammar::{Clause, ObjectKind, Verb};
pub(crate) use ident::{Ident, Literal, Name, Path, list};
pub(crate) use lex::splice;
pub(crate) use lifetime::{lasting_settings, only_tunes};
pub(crate) use markers::{Pattern, Patterns, opening_marker};
pub(crate) use objects::{Alteration, Subject, all_words};
pub(crate) use phrases::{
    clock_readings, constants, is_one_phrase, name_parts, names, passes_whole_rows, relation_constants, same_words,
    with_calls_to, with_names,
};
pub(crate) use plpgsql::{
    Branch, Guarded, Stamp, stamps, trigger_condition, with_relations, without_trigger_variables,
};
pub(crate) use printed::{
    IndexKey, OwnSetting, comment_head, commented_column, constraint_name, has_period, names_judged_by_index,
    returned_expression, selected_as, sequence_options, unnamed_check, without_attachments, without_length,
};
pub(crate) use rename::{Qualified, Renamer, Space, Spellings, mentions, qualified, with_schema_for};
pub(crate) use reparse::preserve_shape;
pub use risks::Risk;
pub(crate) use row_change::RowChange;
pub(crate) use row_move::{RowMove, RowQuery};
pub(crate) use row_write::RowWrite;
pub(crate) use sent::{SavepointStep, SessionEffect, parse_sent};
pub(crate) use source::{SequenceUse, Source};
pub use split::read_script;
pub(crate) use statement::{
    Action, AlterTable, Effect, Kind, Location, LockMode, Mention, ReindexTarget, Statement, TablePart,
};
pub(crate) use subqueries::{
    Membership, Operand, collations_in, equalities, has_subquery, inside_exists, may_depend_on_placement, memberships,
    relation_place, with_alias,
};
pub(crate) use temporary::{Temporaries, settings_made_by};
pub(crate) use tenant::ensure_within;
pub(crate) use tools::{
    DBMATE, DIESEL, DRIZZLE, FLYWAY, GOLANG_MIGRATE, GOOSE, PRISMA, Profile, REFINERY, SQLX, TOOLS,
};
pub(crate) use transaction::{
    Block, change_at, ensure_none_enclosed, implied, in_runners_transactions, mixes_rows_and_ddl, text_of, wrapped,
};
