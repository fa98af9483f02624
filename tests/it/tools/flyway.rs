//! Flyway's settings, and what it finds beside a folder.

use super::{migrate_in, url_with};
use crate::support::{Db, Ended, folder};

type Pairs<'a> = &'a [(&'a str, &'a str)];

const STAGE: (&str, &str) = ("m/V1__a.sql", "CREATE TABLE a AS SELECT text '${stage}'");
const RESOURCES: &str = "src/main/resources/db/migration";
const FIRST_RESOURCE: (&str, &str) = ("src/main/resources/db/migration/V1__a.sql", "CREATE TABLE a (old text)");

async fn migrate(db: &Db, files: Pairs<'_>, directory: &str, environment: Pairs<'_>) -> Ended {
    migrate_in(&folder(files), &db.url, &[directory, "--tool", "flyway"], environment).await
}

async fn reset(db: &Db) {
    db.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
}

#[tokio::test]
async fn any_object_in_any_of_its_schemas_keeps_the_first_file_from_running() {
    let db = Db::new("").await;
    let files = [
        ("flyway.conf", "flyway.schemas=public,app\nflyway.baselineOnMigrate=true"),
        ("m/V1__a.sql", "CREATE TABLE a ()"),
    ];
    for object in [
        "TABLE app.it ()",
        "VIEW app.it AS SELECT",
        "SEQUENCE app.it",
        "TYPE app.it AS ENUM ()",
        "FUNCTION app.it() RETURNS int RETURN 1",
    ] {
        db.sql(&format!("DROP SCHEMA IF EXISTS app CASCADE; CREATE SCHEMA app; CREATE {object}")).await;
        migrate(&db, &files, "m", &[]).await.failed(3, &["schema app is not empty", "app.it"]);
    }
    db.sql("DROP FUNCTION app.it; CREATE EXTENSION citext SCHEMA app").await;
    migrate(&db, &files, "m", &[]).await.succeeded();
}

#[tokio::test]
async fn a_setting_comes_from_the_place_that_flyway_ranks_highest() {
    const CONF: (&str, &str) = ("flyway.conf", "flyway.placeholders.stage=conf");
    const TOML: (&str, &str) = ("flyway.toml", "[flyway.placeholders]\nstage = 'toml'");
    const VARIABLE: Pairs<'_> = &[("FLYWAY_PLACEHOLDERS_STAGE", "variable")];
    let environments = "[flyway]\nenvironment = 'a'\n[environments.a.flyway.placeholders]\nstage = 'a'\n\
        [environments.b.flyway.placeholders]\nstage = '${env.WHO}!'";
    let cases: [(Pairs<'_>, Pairs<'_>, &str); 12] = [
        (&[TOML, ("flyway.user.toml", "flyway.placeholders.stage = 'user'")], &[], "user"),
        (&[TOML, CONF], &[], "toml"),
        (&[CONF, ("home/flyway.conf", "flyway.placeholders.stage=home")], &[], "conf"),
        (&[CONF, ("home/flyway.toml", "flyway.placeholders.stage = 'home'")], &[], "home"),
        (&[("m/flyway.conf", CONF.1)], &[], "conf"),
        (&[("conf/flyway.conf", CONF.1)], &[], "conf"),
        (&[TOML, ("prod.conf", "flyway.placeholders.stage=named")], &[("FLYWAY_CONFIG_FILES", "prod.conf")], "named"),
        (&[CONF], VARIABLE, "variable"),
        (&[TOML], &[VARIABLE[0], ("flyway_placeholders_stage", "modern")], "modern"),
        (&[("flyway.toml", environments)], VARIABLE, "a"),
        (&[("flyway.toml", environments), ("flyway.user.toml", "flyway.environment = 'b'")], &[("WHO", "b")], "b!"),
        (
            &[(
                "flyway.conf",
                "\u{feff}! a\\\nflyway.placeholders.stage : é\\t${WHO},\\\r\n   C:\\\nflyway.batch=true\ntable=x",
            )],
            &[("WHO", "b")],
            "é\\tb,C:\\",
        ),
    ];
    let db = Db::new("").await;
    for (files, environment, expected) in cases {
        migrate(&db, &[files, &[STAGE]].concat(), "m", environment).await.succeeded();
        assert_eq!(db.text("SELECT (TABLE a) FROM flyway_schema_history").await, expected, "{files:?}");
        reset(&db).await;
    }
    let differing = [STAGE, CONF, ("m/flyway.conf", "flyway.placeholders.stage=folder")];
    migrate(&db, &differing, "m", &[]).await.failed(3, &["FLYWAY_CONFIG_FILES"]);
    let secret = [STAGE, ("flyway.toml", "flyway.placeholders.stage = '${vault.a/b}'")];
    migrate(&db, &secret, "m", &[]).await.failed(3, &["placeholders.stage", "flyway.toml"]);
}

#[tokio::test]
async fn harmless_settings_pass_and_the_others_are_honoured_or_refused() {
    let db = Db::new("").await;
    let with = async |conf: &str| {
        let files = [("m/V1__a.sql", "CREATE TABLE a ()"), ("m/sub/note.txt", ""), ("flyway.conf", conf)];
        migrate(&db, &files, "m", &[]).await
    };
    for (conf, cause) in [
        ("flyway.locations=filesystem:m/*/sql", "wildcard"),
        ("flyway.locations=filesystem:m,filesystem:n", "several"),
        ("flyway.locations=filesystem:m/sub", "another directory"),
        ("flyway.url=jdbc:postgresql://localhost/shop?currentSchema=App,public", "schema app first"),
        ("flyway.sqlMigrationPrefix=v", "sqlMigrationPrefix"),
        ("\nflyway.initSql=SET ROLE owner", "flyway.conf:2"),
    ] {
        with(conf).await.failed(3, &[cause]);
    }
    with(
        "flyway.url=jdbc:postgresql://localhost/shop\nflyway.password=${SECRET}\\x\nflyway.locations=filesystem:./m\n\
         flyway.installedBy=deploy\nflyway.validateOnMigrate=false\nflyway.createSchemas=false\nflyway.encoding=UTF8\n\
         flyway.callbacks=\nflyway.reportEnabled=true\nflyway.ignoreMigrationPatterns=*:pending,repeatable:missing\n\
         flyway.jdbcProperties.sslmode=require\nflyway.oracle.sqlplus=false\nflyway.skipDefaultCallbacks=true",
    )
    .await
    .succeeded();
    assert_eq!(db.text("SELECT installed_by FROM flyway_schema_history").await, "deploy");
}

#[tokio::test]
async fn a_setting_that_only_the_application_or_its_build_states_is_refused() {
    let plugin = |setting: &str| {
        format!(
            "<project><plugin><artifactId>flyway-maven-plugin</artifactId><configuration>{setting}</configuration></plugin></project>"
        )
    };
    let db = Db::new("CREATE SCHEMA app").await;
    for (name, text) in [
        ("src/main/resources/application.properties", "spring.flyway.default-schema=app"),
        ("src/main/resources/application.properties", "%prod.quarkus.flyway.schemas=app"),
        ("src/main/resources/application-prod.yml", "a: @b@\n---\nspring:\n  flyway:\n    schemas: [app]"),
        ("src/main/resources/config/application.yaml", "spring.flyway.schemas: app"),
        ("config/live/application.properties", "spring.flyway.schemas=app"),
        ("pom.xml", &plugin("<schemas><schema>app</schema></schemas>")),
        ("build.gradle", "flyway {\n  url = \"${url}\"\n  schemas = ['app']\n}"),
    ] {
        migrate(&db, &[FIRST_RESOURCE, (name, text)], RESOURCES, &[]).await.failed(3, &[name, "schema"]);
    }
    let harmless = [
        FIRST_RESOURCE,
        ("pom.xml", &plugin("<url>${db.url}</url><locations><location>classpath:db/migration</location></locations>")),
        ("build.gradle.kts", "flyway {\n  user = System.getenv(\"U\")\n  locations = arrayOf(\"db/migration\")\n}"),
        (
            "src/main/resources/application.yml",
            "spring.flyway:\n  enabled: true\n  baseline-on-migrate: true\n  schemas: public\n  out-of-order: true",
        ),
    ];
    migrate(&db, &harmless, RESOURCES, &[]).await.succeeded();
    reset(&db).await;

    let at = |place: &str| {
        plugin(&format!("<locations><location>filesystem:${{project.basedir}}/{place}</location></locations>"))
    };
    migrate(&db, &[FIRST_RESOURCE, ("pom.xml", &at("src"))], RESOURCES, &[]).await.failed(3, &["locations"]);
    let table = ("src/main/resources/config/application.yaml", "spring:\n  flyway:\n    table: hist");
    let project = folder(&[FIRST_RESOURCE, ("pom.xml", &at(RESOURCES)), table]);
    migrate_in(&project, &db.url, &[RESOURCES], &[]).await.failed(3, &["setting table"]);
    migrate_in(&project, &db.url, &[RESOURCES, "--history-table", "hist"], &[]).await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM hist").await, "1");
    reset(&db).await;

    let project = folder(&[FIRST_RESOURCE, ("gradle.properties", "flyway.schemas=app")]);
    let (url, stated) = (url_with(&db, "currentSchema=app"), [("FLYWAY_SCHEMAS", "app")]);
    migrate_in(&project, &url, &[RESOURCES, "--tool", "flyway"], &stated).await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM app.flyway_schema_history").await, "1");
}

#[tokio::test]
async fn a_class_in_the_folders_package_stops_the_files_after_it_until_it_is_applied() {
    const DROP: (&str, &str) = ("src/main/resources/db/migration/V3__drop.sql", "ALTER TABLE a DROP old");
    const MOVE: (&str, &str) = ("src/main/java/db/migration/V2__Move.java", "class V2__Move extends Base {}");
    const BASE: (&str, &str) =
        ("src/main/java/db/migration/Base.java", "abstract class Base implements JavaMigration {}");
    let db = Db::new("").await;
    for (class, cause) in [
        (MOVE, "V2__Move.java"),
        (("src/main/kotlin/db/migration/later/V2__Move.kt", ""), "Kotlin"),
        (("src/main/java/db/migration/Grants.java", "public class Grants implements Callback {}"), "Grants.java"),
    ] {
        migrate(&db, &[FIRST_RESOURCE, class, DROP], RESOURCES, &[]).await.failed(3, &[cause]);
    }
    let built =
        [("target/classes/db/migration/V1__a.sql", "SELECT"), ("target/classes/db/migration/V2__Move.class", ""), MOVE];
    migrate(&db, &built, "target/classes/db/migration", &[]).await.failed(3, &["cannot run V2__Move.class"]);

    let project = folder(&[FIRST_RESOURCE, MOVE, BASE, DROP, ("pom.xml", "<project/>")]);
    migrate_in(&project, &db.url, &[RESOURCES, "--target", "1"], &[]).await.succeeded();
    db.sql("INSERT INTO flyway_schema_history VALUES (2, '2', 'Move', 'JDBC', 'db.migration.V2__Move', NULL, 'app', now(), 0, true)").await;
    migrate_in(&project, &db.url, &[RESOURCES], &[]).await.succeeded();
    assert_eq!(db.text("SELECT max(version) FROM flyway_schema_history").await, "3");
}

#[tokio::test]
async fn a_brace_after_two_dollars_opens_no_placeholder() {
    let sql = r#"CREATE TABLE a AS SELECT concat_ws(' ', '$${price}', '$$${price}', '$é${price}', $${"k": 1}$$)"#;
    let db = Db::new("").await;
    migrate(&db, &[("m/V1__a.sql", sql)], "m", &[("FLYWAY_PLACEHOLDERS_PRICE", "5")]).await.succeeded();
    assert_eq!(db.text("TABLE a").await, r#"$${price} $$5 $é5 {"k": 1}"#);
}
