//! SQL as text: names, statements and their rewriting. Nothing here talks to a server.
//!
//! Tokens are private to this module. The rest of the crate matches on typed values.

mod analyse;
mod apart;
#[cfg(test)]
mod arbitrary;
mod casts;
mod chain;
mod citus;
mod directive;
mod file;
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
mod row_write;
mod source;
mod split;
mod statement;
mod temporary;
mod tenant;
mod term;
mod tools;
mod transaction;

pub(crate) use analyse::parse;
pub(crate) use casts::{columns_read, is_bare_column, only_casts, unqualified};
pub(crate) use citus::for_citus;
pub use file::read_script;
pub(crate) use gaps::{Gap, gaps};
pub(crate) use grammar::{Clause, ObjectKind, Verb};
pub(crate) use ident::{Ident, Literal, Name, Path, list};
pub(crate) use lex::splice;
pub(crate) use lifetime::{lasting_settings, only_tunes};
pub(crate) use markers::{Pattern, Patterns, opening_marker};
pub(crate) use objects::{Alteration, Subject, all_words, qualified};
pub(crate) use phrases::{
    clock_readings, constants, is_one_phrase, name_parts, names, passes_whole_rows, relation_constants, same_words,
    with_calls_to, with_names,
};
pub(crate) use plpgsql::type_mentions;
pub(crate) use printed::{
    IndexKey, OwnSetting, comment_head, constraint_name, has_period, names_judged_by_index, sequence_options,
    unnamed_check,
};
pub(crate) use rename::{Renamer, Space, Spellings, mentions};
pub(crate) use reparse::preserve_shape;
pub use risks::Risk;
pub(crate) use row_change::RowChange;
pub(crate) use row_write::RowWrite;
pub(crate) use source::{SequenceUse, Source};
pub(crate) use statement::{
    Action, AlterTable, Effect, Kind, Location, LockMode, Mention, ReindexTarget, Statement, TablePart,
};
pub(crate) use temporary::{Temporaries, settings_made_by};
pub(crate) use tenant::ensure_within;
pub(crate) use term::Term;
pub(crate) use tools::{DBMATE, DIESEL, FLYWAY, GOLANG_MIGRATE, GOOSE, PRISMA, Profile, REFINERY, SQLX, TOOLS};
pub(crate) use transaction::{Block, change_at, in_runners_transactions, mixes_rows_and_ddl, text_of, wrapped};
