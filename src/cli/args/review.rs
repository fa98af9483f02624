//! The flags that make a plan a check on a pull request.

use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use pgrecast::Options;

#[derive(Args)]
#[command(next_help_heading = "Checking a pull request")]
pub struct Review {
    #[command(flatten)]
    pub denied: Denied,
    /// How to print the plan [default: text]
    #[arg(long, value_enum, value_name = "FORMAT")]
    pub format: Option<Format>,
}

#[derive(Args)]
#[command(next_help_heading = "Checking a pull request")]
pub struct Denied {
    /// Exit 3, and change nothing, if a statement is of one of these kinds
    #[arg(long, value_parser = PossibleValuesParser::new(Options::DENIABLE), value_delimiter = ',', value_name = "KINDS")]
    pub deny: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Github,
    Sarif,
}

impl Denied {
    pub fn apply(&self, options: Options) -> Options {
        self.deny.iter().fold(options, Options::deny)
    }
}
