//! What is known of each migration tool: the markers in its files, their names, and its history table.

/// The signs by which a migration tool is known. Its patterns are regular expressions.
#[derive(Debug, PartialEq)]
pub(crate) struct Profile {
    pub name: &'static str,
    /// Comments that are commands to it, matched in any letter case after their dashes and spaces.
    pub markers: Option<&'static str>,
    /// Paths of migrations, within a folder, that are named in its way and not in refinery's or sqlx's.
    pub scripts: Option<&'static str>,
    /// Paths of other files that change what a folder's SQL means.
    pub companions: Option<&'static str>,
    pub history: HistoryTable,
}

/// Where a tool records what it has applied.
#[derive(Debug, PartialEq)]
pub(crate) struct HistoryTable {
    /// The default name.
    pub name: &'static str,
    /// All its columns, where they are enough to know it by under another name.
    pub columns: &'static [&'static str],
    /// The column whose first number is the version.
    pub version: &'static str,
    /// The column that holds the file's name or description.
    pub file: Option<&'static str>,
    /// Whether a row stands for all earlier versions too.
    pub is_cumulative: bool,
}

impl Profile {
    const fn new(name: &'static str, table: &'static str, version: &'static str) -> Self {
        let history = HistoryTable { name: table, columns: &[], version, file: None, is_cumulative: false };
        Self { name, markers: None, scripts: None, companions: None, history }
    }

    setters! {
        const fn markers(pattern: &'static str) => markers = Some(pattern);
        const fn scripts(pattern: &'static str) => scripts = Some(pattern);
        const fn companions(pattern: &'static str) => companions = Some(pattern);
        const fn columns(columns: &'static [&'static str]) => history.columns = columns;
        const fn file(column: &'static str) => history.file = Some(column);
    }

    const fn cumulative(mut self) -> Self {
        self.history.is_cumulative = true;
        self
    }
}

pub(crate) const REFINERY: Profile = Profile::new("refinery", "refinery_schema_history", "version")
    .columns(&["version", "name", "applied_on", "checksum"])
    .file("name");

pub(crate) const SQLX: Profile = Profile::new("sqlx", "_sqlx_migrations", "version")
    .columns(&["version", "description", "installed_on", "success", "checksum", "execution_time"])
    .file("description");

pub(crate) const FLYWAY: Profile = Profile::new("Flyway", "flyway_schema_history", "version")
    .markers(r"flyway:[a-z]")
    .scripts(r"(^|/)(R__|B\d[\d._]*__|[VU]\d+[._]\d[\d._]*__|(before|after)[A-Z])[^/]*\.(?i:sql)$|(^|/)[VR][\d._]*__[^/]*\.(java|kt|scala|groovy|class)$")
    .companions(r"\.sql\.conf$|^flyway\.(conf|toml|user\.toml)$")
    .columns(&[
        "installed_rank",
        "version",
        "description",
        "type",
        "script",
        "checksum",
        "installed_by",
        "installed_on",
        "execution_time",
        "success",
    ])
    .file("script");

pub(crate) const DBMATE: Profile = Profile::new("dbmate", "schema_migrations", "version")
    .markers(r"migrate:(up|down)\b|migrate\s*:\s*(up|down)(\s+\S+:\S+)*\s*$");

pub(crate) const GOLANG_MIGRATE: Profile =
    Profile::new("golang-migrate", "schema_migrations", "version").columns(&["version", "dirty"]).cumulative();

pub(crate) const GOOSE: Profile = Profile::new("goose", "goose_db_version", "version_id")
    .markers(r"\+\s*goose\b")
    .companions(r"^\d+_[^/]*\.go$")
    .columns(&["id", "version_id", "is_applied", "tstamp"]);

pub(crate) const DIESEL: Profile = Profile::new("Diesel", "__diesel_schema_migrations", "version")
    .scripts(r"^[^/]+/up\.sql$")
    .columns(&["version", "run_on"]);

pub(crate) const PRISMA: Profile = Profile::new("Prisma", "_prisma_migrations", "migration_name")
    .scripts(r"^[^/]+/migration\.sql$")
    .columns(&[
        "id",
        "checksum",
        "finished_at",
        "migration_name",
        "logs",
        "rolled_back_at",
        "started_at",
        "applied_steps_count",
    ])
    .file("migration_name");

pub(crate) const DRIZZLE: Profile =
    Profile::new("Drizzle", "__drizzle_migrations", "id").columns(&["id", "hash", "created_at"]).cumulative();

/// Where two share a table's name, the one that cannot be told by its columns comes first.
pub(crate) static TOOLS: &[Profile] = &[
    REFINERY,
    SQLX,
    FLYWAY,
    DBMATE,
    GOLANG_MIGRATE,
    GOOSE,
    Profile::new("sql-migrate", "gorp_migrations", "id")
        .markers(r"\+migrate\b|\+\s*migrate\s+(up|down|statement)")
        .columns(&["id", "applied_at"])
        .file("id"),
    DIESEL,
    PRISMA,
    Profile::new("Liquibase", "databasechangelog", "filename")
        .markers(r#"liquibase\s+formatted\b|changeset\s+("[^"]+"|[^\s:]+):[^\s/]"#)
        .file("filename"),
    Profile::new("tern", "schema_version", "version")
        .markers(r"create\s+above\s*/\s*drop\s+below|tern:\s*disable-tx")
        .companions(r"^tern\.conf$")
        .cumulative(),
    Profile::new("Atlas", "atlas_schema_revisions", "version").markers(r"atlas:[a-z]").file("description"),
    Profile::new("MyBatis Migrations", "changelog", "id")
        .markers(r"//\s*@\s*undo\b|@undo\s*$|(//\s*)?@delimiter\s")
        .columns(&["id", "applied_at", "description"])
        .file("description"),
    Profile::new("Play", "play_evolutions", "id").markers(r"(.*[\s-])?!(ups|downs)[\s-]*$").scripts(r"(^|/)\d+\.sql$"),
    DRIZZLE,
    Profile::new("node-pg-migrate", "pgmigrations", "name").columns(&["id", "name", "run_on"]).file("name"),
    Profile::new("Graphile Migrate", "graphile_migrate.migrations", "filename")
        .markers(r"!\s*(previous:|hash:|no-transaction|include\s)")
        .columns(&["hash", "previous_hash", "date", "filename"])
        .file("filename"),
    Profile::new("yoyo", "_yoyo_migration", "migration_id")
        .markers(r"transactional:\s*(true|false)\s*$")
        .file("migration_id"),
    Profile::new("Supabase", "supabase_migrations.schema_migrations", "version").file("name"),
    Profile::new("Rails", "schema_migrations", "version").scripts(r"(^|/)\d+_[^/]*\.rb$"),
    Profile::new("Bun", "bun_migrations", "name"),
    Profile::new("Knex", "knex_migrations", "name").file("name"),
    Profile::new("SeaORM", "seaql_migrations", "version").file("version"),
    Profile::new("Postgrator", "schemaversion", "version").scripts(r"(^|/)\d+\.(un)?do\.").file("name"),
];
